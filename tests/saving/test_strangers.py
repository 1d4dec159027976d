"""A file is data. Each rule is tried on a harmless file, and then hundreds of damaged ones are read."""

import json
import subprocess
import sys
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pytest

import kerasish
from kerasish import layers
from kerasish.models import load_model, model_from_json
from kerasish.saving import limits

KERNEL = "layers/dense/vars/0"


@pytest.fixture
def model():
    return kerasish.Sequential([kerasish.Input((3,)), layers.Dense(2)])


def with_layer(model, **entry):
    saved = json.loads(model.to_json())
    config = entry.pop("config", {})
    saved["config"]["layers"][1].update(entry)
    saved["config"]["layers"][1]["config"].update(config)
    return json.dumps(saved)


def function(module, name):
    return {"config": {"activation": {"module": module, "class_name": "function", "config": name}}}


@pytest.mark.parametrize(
    "entry",
    [
        {"module": "this", "class_name": "Dense"},
        {"module": "keras.utils", "class_name": "get_file"},
        {"module": "keras.models", "class_name": "load_model"},
        function("this", "relu"),
        function("builtins", "print"),
        function("keras.utils", "get_file"),
        function("keras.models", "save_model"),
        function("keras.ops", "__builtins__"),
    ],
)
def test_names_come_from_a_closed_registry(model, entry):
    with pytest.raises(ValueError, match="is not known"):
        model_from_json(with_layer(model, **entry))
    assert "this" not in sys.modules


def test_bytecode_is_never_run(model):
    code = {"class_name": "__lambda__", "config": {"code": "", "defaults": None, "closure": None}}
    with pytest.raises(ValueError, match="bytecode, which kerasish never runs"):
        model_from_json(with_layer(model, config={"activation": code}))


def test_a_path_in_a_config_is_not_read(tmp_path):
    (tmp_path / "words.txt").write_text("private")
    saved = json.loads(kerasish.Sequential([layers.StringLookup()]).to_json())
    saved["config"]["layers"][0]["config"]["vocabulary"] = str(tmp_path / "words.txt")
    assert "private" not in model_from_json(json.dumps(saved)).layers[0].get_vocabulary()
    saved["config"]["layers"][0]["config"]["vocabulary"] = {"class_name": "__bytes__", "config": {"value": "words.txt"}}
    with pytest.raises(ValueError, match="vocabulary must be a list"):
        model_from_json(json.dumps(saved))


def soft_link(file, other):
    file["elsewhere"] = np.ones((3, 2))
    file[KERNEL] = h5py.SoftLink("/elsewhere")


def linked_group(file, other):
    del file["layers"]
    file["layers"] = h5py.ExternalLink(other, "/layers")


def cycle(file, other):
    file[KERNEL] = file["layers"]


def external_storage(file, other):
    file.create_dataset(KERNEL, (3, 2), "f4", external=[(other, 0, 24)])


def virtual(file, other):
    layout = h5py.VirtualLayout((3, 2), "f4")
    layout[:] = h5py.VirtualSource(other, KERNEL, (3, 2))
    file.create_virtual_dataset(KERNEL, layout)


def declared(file, other):
    file.create_dataset(KERNEL, (2**20, 2**20), "f4", chunks=(8, 8), compression="gzip")


def other_filter(file, other):
    file.create_dataset(KERNEL, data=np.ones((3, 2), "i4"), scaleoffset=0)


def words(file, other):
    file[KERNEL] = np.full((3, 2), b"a")


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        *[(edit, "Links are never followed") for edit in (soft_link, linked_group, cycle)],
        *[(edit, "Other files are never read") for edit in (external_storage, virtual)],
        (declared, "holds only 0 bytes"),
        (other_filter, "plugins are never loaded"),
        (words, "has dtype float32, and the file has"),
    ],
)
def test_hdf5_stays_within_itself(model, edit, message, tmp_path):
    for name in ("m", "other"):
        model.save_weights(tmp_path / f"{name}.weights.h5")
    with h5py.File(tmp_path / "m.weights.h5", "r+") as file:
        del file[KERNEL]
        edit(file, str(tmp_path / "other.weights.h5"))
    with pytest.raises(ValueError, match=message):
        model.load_weights(tmp_path / "m.weights.h5")


def test_compressed_and_bfloat16_arrays_are_fine(model, tmp_path):
    model.save_weights(tmp_path / "m.weights.h5")
    with h5py.File(tmp_path / "m.weights.h5", "r+") as file:
        del file[KERNEL]
        halves = np.full((3, 2), 0x3FC0, np.uint16).view("V2")
        file.create_dataset(KERNEL, data=halves, compression="gzip").attrs["dtype"] = "bfloat16"
    model.load_weights(tmp_path / "m.weights.h5")
    assert (model.get_weights()[0] == 1.5).all()


def test_shards_must_lie_beside_their_index(model, tmp_path):
    model.save_weights(tmp_path / "m.weights.h5")
    (tmp_path / "inner").mkdir()
    (tmp_path / "inner/m.weights.json").write_text(json.dumps({"weight_map": {"/vars": ["../m.weights.h5"]}}))
    with pytest.raises(ValueError, match="beside it"):
        model.load_weights(tmp_path / "inner/m.weights.json")


def rezipped(model, tmp_path, changes, compression=zipfile.ZIP_STORED):
    model.save(tmp_path / "m.keras")
    with zipfile.ZipFile(tmp_path / "m.keras") as archive:
        members = {name: archive.read(name) for name in archive.namelist()} | changes
    with zipfile.ZipFile(tmp_path / "m.keras", "w", compression) as archive:
        for name, data in members.items():
            if data is not None:
                archive.writestr(name, data)
    return tmp_path / "m.keras"


def test_an_archive_is_not_extracted(tmp_path, monkeypatch):
    lookup = layers.StringLookup()
    lookup.adapt(["a"])
    path = rezipped(kerasish.Sequential([lookup]), tmp_path, {"assets/../../note": "", "../note": ""})
    monkeypatch.setattr("tempfile.TemporaryDirectory", None)
    assert load_model(path).layers[0].get_vocabulary() == lookup.get_vocabulary()
    assert list(tmp_path.iterdir()) == [path] and not (tmp_path.parent / "note").exists()


def test_pickled_weights_are_refused(model, tmp_path):
    with pytest.raises(ValueError, match="pickles"):
        load_model(rezipped(model, tmp_path, {"model.weights.h5": None, "model.weights.npz": ""}))


def test_a_model_larger_than_its_file_is_not_built(model, tmp_path):
    config = with_layer(model, config={"units": 10**11})
    with pytest.raises(ValueError, match="beyond the 8 in the file"):
        load_model(rezipped(model, tmp_path, {"config.json": config}))
    with pytest.raises(ValueError, match="beyond the limit"):
        model_from_json(config)


def test_limits(model, tmp_path, monkeypatch):
    for depth in (200, 100_000):
        with pytest.raises(ValueError, match="nested beyond the limit of 100"):
            model_from_json("[" * depth + "]" * depth)
    with pytest.raises(ValueError, match="beyond the limit of 2,147,483,648 elements"):
        model_from_json(model.to_json().replace("[null, 3]", "[null, 100000, 100000, 3]"))
    monkeypatch.setattr(limits, "UNPACKED_BYTES_ALWAYS_ALLOWED", 0)
    with pytest.raises(ValueError, match="would unpack to"):
        load_model(rezipped(model, tmp_path, {"padding": bytes(2**20)}, zipfile.ZIP_DEFLATED))
    monkeypatch.setattr(limits, "MAX_CONFIG_BYTES", 500)
    with pytest.raises(ValueError, match="beyond the limit of 500"):
        load_model(rezipped(model, tmp_path, {}))


@pytest.mark.skipif(sys.platform != "linux", reason="the caps on memory and time are Linux's")
@pytest.mark.parametrize("count", [300, pytest.param(5000, marks=pytest.mark.slow)])
def test_mutated_files_give_only_clear_errors(count, tmp_path):
    command = [sys.executable, Path(__file__).with_name("mutate.py"), tmp_path, str(count)]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-300:] + result.stderr[-2000:]
    refused, loaded = map(int, result.stdout.splitlines()[-1].split())
    assert refused + loaded == count and refused > count / 3
