"""A prefix in S3, Google Cloud Storage or Azure as the destination of a publication."""
