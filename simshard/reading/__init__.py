"""Reading a dataset: `Dataset`, `Split`, filters, joins and webdataset pipelines."""
