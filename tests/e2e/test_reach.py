"""An archive or an HDF5 file cannot have convoy read what the user did not name."""

import fcntl
import io
import os
import tarfile
import zipfile

import h5py
import numpy as np
import pytest
from pictures import contents, noise, save

IMAGES = noise(4, 6, 5, 3)


def add_link(archive, name, target, kind):
    link = tarfile.TarInfo(name)
    link.type, link.linkname = kind, str(target)
    archive.addfile(link)


@pytest.mark.parametrize("kind", [tarfile.SYMTYPE, tarfile.LNKTYPE], ids=["soft", "hard"])
@pytest.mark.parametrize("is_absolute", [True, False])
def test_a_link_in_a_tar_does_not_lead_out(convoy, tmp_path, out, kind, is_absolute):
    private = save(tmp_path / "private.png")
    with tarfile.open(tmp_path / "x.tar", "w") as archive:
        archive.add(save(tmp_path / "own.png"), "a/1.png")
        add_link(archive, "a/2.png", private if is_absolute else "../private.png", kind)
    message = convoy.refusal("convert", "x.tar", "-o", out)
    assert "a/2.png in x.tar: it is a link to a file that the archive lacks" in message


@pytest.mark.parametrize("name", ["x.tar", "x.zip"])
def test_names_that_lead_out_stay_inside(convoy, tmp_path, source, out, name):
    picture = save(source / "own.png").read_bytes()
    members = ["../a/1.png", "/b/2.png", "a/../../b/3.png"]
    if name == "x.zip":
        with zipfile.ZipFile(source / name, "w") as archive:
            for member in members:
                archive.writestr(member, picture)
    else:
        with tarfile.open(source / name, "w") as archive:
            for member in map(tarfile.TarInfo, members):
                member.size = len(picture)
                archive.addfile(member, io.BytesIO(picture))
    before = set(tmp_path.rglob("*"))
    convoy("convert", source / name, "-o", out)
    assert contents(out)["train/names"] == ["a/1.png", "b/2.png", "b/3.png"]
    assert set(tmp_path.rglob("*")) == before | {out}


def test_a_label_table_names_only_the_sources_images(convoy, tmp_path, source, out):
    save(source / "1.png")
    private = save(tmp_path / "private.png")
    (source / "labels.csv").write_text(f"file,label\n1.png,cat\n{private},dog\n")
    assert "labels.csv:3: there is no image" in convoy.refusal("convert", source, "-o", out)


def test_links_in_a_folder_are_the_users_own(convoy, tmp_path, source, out):
    save(tmp_path / "elsewhere/1.png")
    (source / "cat").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "named").symlink_to(source)
    convoy("convert", "named", "-o", out)
    assert contents(out)["train/names"] == ["cat/1.png"]


def write_images(path):
    path.parent.mkdir(exist_ok=True)
    with h5py.File(path, "w") as file:
        file["train/images"] = IMAGES
    return path


def link_array(file, target):
    file["train/images"] = h5py.ExternalLink(target, "train/images")


def link_group(file, target):
    file["train"] = h5py.ExternalLink(target, "train")


def link_through_soft_link(file, target):
    file["#hidden"] = h5py.ExternalLink(target, "train")
    file["train/images"] = h5py.SoftLink("/#hidden/images")


def map_array(file, target):
    layout = h5py.VirtualLayout(IMAGES.shape, "u1")
    layout[:] = h5py.VirtualSource(str(target), "train/images", IMAGES.shape)
    file.create_virtual_dataset("train/images", layout)


REFERENCES = [link_array, link_group, link_through_soft_link, map_array]


def write_reference(path, refer, target):
    with h5py.File(path, "w") as file:
        refer(file, target)
    return path


def converted_images(convoy, path, out, **options):
    convoy("convert", path, "-o", out, "--force", **options)
    return contents(out)["train/images"]


@pytest.mark.parametrize("refer", REFERENCES)
def test_hdf5_does_not_lead_out_of_its_folder(convoy, tmp_path, source, out, refer):
    private = write_images(tmp_path / "private.h5")
    write_reference(source / "relay.h5", link_array, private)
    # HDF5 looks for a bare name in the current folder too.
    for target in (private, "../private.h5", "private.h5", "relay.h5"):
        path = write_reference(source / "given.h5", refer, target)
        for words in (["convert", "-o", out], ["inspect"]):
            message = convoy.refusal(*words, path)
            assert f"{source}/" in message
            assert "private.h5 lies outside its folder" in message


@pytest.mark.parametrize("refer", REFERENCES)
def test_hdf5_may_lead_into_its_folder(convoy, source, out, refer):
    part = write_images(source / "parts/1.h5")
    for target in (part, "parts/1.h5"):
        path = write_reference(source / "given.h5", refer, target)
        with part.open("rb") as holder:
            fcntl.flock(holder, fcntl.LOCK_EX)  # No lock is taken on it either.
            assert converted_images(convoy, path, out) == IMAGES.tolist()


def test_virtual_arrays_may_share_a_source(convoy, job, tmp_path):
    expected = convoy.train(job, "plain", "train.steps=2")["weights_hash"]
    (tmp_path / "small.h5").rename(tmp_path / "whole.h5")
    with h5py.File(tmp_path / "whole.h5") as whole, h5py.File(tmp_path / "small.h5", "w") as file:
        for name in ("train/images", "train/labels", "test/images", "test/labels"):
            layout = h5py.VirtualLayout(whole[name].shape, whole[name].dtype)
            layout[:] = h5py.VirtualSource(whole[name])
            file.create_virtual_dataset(name, layout)
    assert convoy.train(job, "virtual", "train.steps=2")["weights_hash"] == expected


@pytest.mark.parametrize(
    ("refer", "variable"), [(link_array, "HDF5_EXT_PREFIX"), (map_array, "HDF5_VDS_PREFIX")]
)
def test_the_user_may_allow_another_folder(convoy, tmp_path, source, out, refer, variable):
    part = write_images(tmp_path / "archive/1.h5")
    path = write_reference(source / "given.h5", refer, part)
    assert variable in convoy.refusal("inspect", path)
    allowed = {variable: str(part.parent)}
    assert converted_images(convoy, path, out, env=allowed) == IMAGES.tolist()
    (source / "1.h5").symlink_to(part)
    assert converted_images(convoy, path, out) == IMAGES.tolist()


@pytest.mark.parametrize(
    ("refer", "cause"), [(link_array, "too many links"), (map_array, "the source of a virtual")]
)
def test_hdf5_files_that_refer_to_each_other(convoy, source, refer, cause):
    write_reference(source / "a.h5", refer, "b.h5")
    write_reference(source / "b.h5", refer, "a.h5")
    message = convoy.refusal("inspect", source / "a.h5")
    assert f"{source}/" in message
    assert cause in message


@pytest.mark.parametrize("refer", [link_array, map_array])
def test_hdf5_does_not_lead_into_a_pipe(convoy, source, refer):
    os.mkfifo(source / "pipe.h5")
    path = write_reference(source / "given.h5", refer, "pipe.h5")
    assert "pipe.h5 is not a regular file" in convoy.refusal("inspect", path)


def test_raw_files_are_not_read_as_pixels(convoy, tmp_path, source, out):
    (tmp_path / "private.txt").write_bytes(IMAGES.tobytes())
    with h5py.File(source / "given.h5", "w") as file:
        raw = [(tmp_path / "private.txt", 0, IMAGES.size)]
        file.create_dataset("train/images", IMAGES.shape, "u1", external=raw)
    message = convoy.refusal("convert", source / "given.h5", "-o", out)
    assert "given.h5: its values lie in raw files outside it" in message


def test_a_list_of_shards_does_not_lead_out(convoy, tmp_path, source):
    private = write_images(tmp_path / "private.h5")
    for name in (str(private), "../private.h5"):
        with h5py.File(source / "given.h5", "w") as file:
            file["train/shards"] = np.array([name], h5py.string_dtype())
        message = convoy.refusal("inspect", source / "given.h5")
        assert "given.h5: it must name files in its own folder" in message


def test_a_checkpoint_refers_to_no_other_file(convoy, job, tmp_path):
    convoy.train(job, "run", "train.steps=1")
    [checkpoint] = tmp_path.glob("run/checkpoints/step-*.h5")
    write_images(checkpoint.parent / "beside.h5")
    with h5py.File(checkpoint, "a") as file:
        link_array(file, "beside.h5")
    message = convoy.refusal("export", checkpoint, "-o", "out.safetensors")
    assert f"{checkpoint.name}: it refers to another file" in message
