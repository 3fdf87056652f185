"""The results of the Hub's commands, as lines of text."""

from simshard.model.publishing import Publication
from simshard.model.wording import counted, size_of


def publication_lines(publication: Publication) -> list[str]:
    # The files may have come with an earlier try of this same command, whose reply was lost.
    sent = "no file was left to send"
    if publication.uploaded_files:
        sent = f"sent {counted(publication.uploaded_files, 'file')}"
        sent += f" ({size_of(publication.uploaded_bytes)})"
    if publication.deleted_files:
        sent += f", deleted {counted(publication.deleted_files, 'superseded file')}"
    return [
        f"Version {publication.version} is published at {publication.url} "
        f"({'private' if publication.private else 'public'}), with the tag {publication.tag}: "
        f"{sent}, "
        f"checked {publication.checked_files:,}."
    ]
