import pytest

import simshard


@pytest.fixture
def saved(tmp_path_factory):
    """Stores samples as the split `train` of a new dataset."""

    def save(*samples, **options):
        folder = tmp_path_factory.mktemp("saved")
        ids = {"train": range(len(samples))}
        simshard.save_to_disk(folder, samples.__getitem__, ids, **options)
        split = simshard.open_dataset(folder)["train"]
        split.folder = folder
        return split

    return save


@pytest.fixture
def torch():
    return pytest.importorskip("torch", reason="torch is not installed")
