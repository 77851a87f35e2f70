import pytest
import torch
from mmengine.dataset import BaseDataset

from mmcanon.canon import PoseTable, poses_of, read_poses
from mmcanon.cli import main
from mmcanon.errors import InputError
from mmcanon.geometry import Pose
from mmcanon.mm.engine import TrainingSet
from mmcanon.mm.engine._training_set import read_seeds
from tests.support import arc, bootstrap_hook, log_of, tiny_config, train


class Listed(BaseDataset):
    def load_data_list(self):
        return [{"img_path": f"{self.data_root}/{name}"} for name in ("a/1.jpg", "b/1.jpg", "b/=grün.jpg")]


def seeded(tmp_path, text, roots=("photos/train",)):
    (tmp_path / "poses.csv").write_text(text, encoding="utf-8")
    leaves = [Listed(data_root=root) for root in roots]
    table = TrainingSet(leaves, []).table
    table.compose(*read_seeds(table, leaves, tmp_path / "poses.csv")[:2])
    return table


@pytest.mark.parametrize(
    "text",
    [
        "path,angle,scale,confidence\nb/1.jpg,-12.5,1,0.9\nb/=grün.jpg,270,1,\n",
        "\ufeffconfidence;angle;path\r\n0,9;-12,5;b\\1.jpg\r\n;-90;b\\=gru\u0308n.jpg\r\n",
        "path,angle\nval/a/1.jpg,45\nval/b/1.jpg,45\ntrain/b/1.jpg,-12.5\ntrain/b/=grün.jpg,-90\n",
    ],
)
def test_rows_find_their_images_from_the_image_folder_or_one_above(tmp_path, text):
    assert seeded(tmp_path, text)[:].degrees.tolist() == pytest.approx([0, -12.5, -90], abs=1e-4)


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("c/1.jpg,1,1", "lists none of the training images"),
        ("1.jpg,1,1", "line 2: 1.jpg could be .*a/1.jpg and .*b/1.jpg"),
        ("a/1.jpg,1,1\na/1.jpg,2,1", "line 3: a/1.jpg has another pose in line 2"),
        ("a/1.jpg,-1234,1", "line 2: the angle must lie"),
        ("a/1.jpg,1,0", "line 2: the scale must lie"),
        ("", "lists no images"),
    ],
)
def test_a_wrong_file_is_refused(tmp_path, rows, cause):
    with pytest.raises(InputError, match=cause):
        seeded(tmp_path, f"path,angle,scale\n{rows}")


def test_equal_paths_in_two_datasets_stay_apart_through_an_export(tmp_path):
    roots = ("photos/old", "photos/new")
    table = seeded(tmp_path, "path,angle,scale\nold/a/1.jpg,10,1\nnew/a/1.jpg,20,1.25\n", roots)
    assert table[:].degrees.round().tolist() == [10, 0, 0, 20, 0, 0]
    torch.save({"pose_table": table.state_dict()}, tmp_path / "run.pth")
    assert main(["export", "poses", str(tmp_path / "run.pth")]) == 2  # poses.csv is there
    assert main(["export", "poses", str(tmp_path / "run.pth"), "--overwrite"]) == 0
    again = seeded(tmp_path, (tmp_path / "poses.csv").read_text(encoding="utf-8"), roots)
    torch.testing.assert_close(again.state_dict(), table.state_dict())


def test_a_run_starts_from_the_file_and_resumes_from_its_own_table(specimens, tmp_path):
    (tmp_path / "seed.csv").write_text("path,angle\ntrain/species_01/002.png,90\nval/species_01/001.png,45\n")
    hooks = [{"type": "mmcanon.BootstrapHook", "interval": 9, "poses": str(tmp_path / "seed.csv")}]
    expected = Pose.from_degrees(90 * (torch.arange(21) == 9))
    train(tiny_config(specimens, tmp_path, custom_hooks=hooks, train_cfg__max_epochs=1))
    assert "the pose of 1 of the 21 training images" in log_of(tmp_path)
    (tmp_path / "seed.csv").unlink()
    resumed = train(tiny_config(specimens, tmp_path, custom_hooks=hooks, resume=True))
    assert arc(bootstrap_hook(resumed).table[:], expected).max() < 1e-3


def test_a_runs_table_is_exported(trained, tmp_path, capsys):
    assert main(["export", "poses", str(trained / "epoch_2.pth"), "--out", str(tmp_path / "poses.csv")]) == 0
    table = PoseTable.from_state_dict(torch.load(trained / "epoch_2.pth")["pose_table"])
    rows = read_poses(tmp_path / "poses.csv")
    assert (tmp_path / "poses.csv").read_text(encoding="utf-8-sig").startswith("path,angle,scale,confidence\n")
    assert [f"0:{row.path}" for row in rows] == table.keys()
    assert arc(poses_of(rows), table[:]).max() < 0.01 < table[:].degrees.abs().max()

    torch.save({"state_dict": {}}, tmp_path / "plain.pth")
    assert main(["export", "poses", str(tmp_path / "plain.pth"), "--overwrite"]) == 2
    assert "no pose table" in capsys.readouterr().err
