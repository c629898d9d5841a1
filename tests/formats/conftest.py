import pytest

import partitioner as pt


@pytest.fixture
def load(tmp_path):
    """Load a model, or with `kind` something else, from text or bytes under a file name."""

    def load(content, name="layers.csv", kind="model"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return getattr(pt, f"load_{kind}")(path)

    return load


@pytest.fixture
def refusal(load):
    """The message that refuses a file, after the file's name."""

    def refusal(content, name="layers.csv", kind="model"):
        with pytest.raises(pt.InputError) as error:
            load(content, name, kind)
        _, named, cause = str(error.value).partition(f"{name}: ")
        assert named
        return cause

    return refusal
