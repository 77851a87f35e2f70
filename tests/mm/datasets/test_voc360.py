import pytest
import torch
from mmengine.evaluator import Evaluator
from mmpretrain.registry import DATASETS
from mmpretrain.structures import DataSample
from PIL import Image

from mmcanon.errors import InputError
from mmcanon.mm.config import load_config
from mmcanon.mm.engine import build_runner

OBJECTS = [
    "<object><name>person</name><part><name>hand</name></part></object><object><name> Cat </name></object>",
    "<object><name>dog</name><bndbox/></object>" * 2,
    "",
]


@pytest.fixture
def root(tmp_path):
    for folder in ("fisheye", "Annotations", "ImageSets/Main"):
        (tmp_path / folder).mkdir(parents=True)
    names = [f"2008_{number:06}_1" for number in range(13)]
    for number, name in enumerate(names):
        Image.effect_noise((24, 24), 50).save(tmp_path / f"fisheye/{name}.jpg")
        (tmp_path / f"Annotations/{name}.xml").write_text(f"<annotation>{OBJECTS[number % 3]}</annotation>")
    (tmp_path / "ImageSets/Main/val.txt").write_text("\r\n".join(names[:3]))
    (tmp_path / "ImageSets/Main/train.txt").write_text("\n".join(names[3:]))
    return tmp_path


def samples(root, **options):
    dataset = DATASETS.build({"type": "mmcanon.VOC360", "data_root": root, **options})
    return [dataset.get_data_info(index) for index in range(len(dataset))]


def test_labels_are_the_classes_of_whole_objects(root):
    assert [sample["gt_label"] for sample in samples(root, split="val")] == [[7, 14], [11], []]


def test_smaller_label_fractions_lie_within_larger_ones(root):
    def kept(**options):
        return {sample["img_path"] for sample in samples(root, **options)}

    assert [len(kept(label_fraction=share)) for share in (0.01, 0.3, 0.7, 1)] == [1, 3, 7, 10]
    assert kept(label_fraction=0.3) < kept(label_fraction=0.7) != kept(label_fraction=0.7, seed=1)


@pytest.mark.parametrize(
    ("xml", "message"), [("<a>", r"val\.txt, line 1: cannot read"), ("<a><object><name>yak</name></object></a>", "yak")]
)
def test_a_bad_annotation_is_named(root, xml, message):
    (root / "Annotations/2008_000000_1.xml").write_text(xml)
    with pytest.raises(InputError, match=message):
        samples(root, split="val")


def test_the_configs_metrics_on_a_hand_worked_case():
    cases = [([0, 1], [0.9, 0.6, 0.1]), ([0], [0.9, 0.7, 0.8]), ([1, 2], [0.1, 0.2, 0.9]), ([2], [0.0, 0.4, 0.5])]
    configs = load_config("mobius/resnet50_voc360").test_evaluator
    evaluator = Evaluator(
        [{**config, "_scope_": "mmpretrain"} if "." not in config.type else config for config in configs]
    )
    evaluator.process([DataSample().set_gt_label(label).set_pred_score(torch.tensor(score)) for label, score in cases])
    assert evaluator.evaluate(4) == pytest.approx(
        {"multi-label/accuracy": 50, "multi-label/precision_micro": 500 / 7, "multi-label/recall_micro": 500 / 6}
    )


def test_the_shipped_config_trains_and_tests(root):
    small = {"model.backbone.init_cfg": None, "model.backbone.depth": 18, "model.head.in_channels": 512}
    short = {"train_cfg.max_epochs": 1, "train_dataloader.dataset.label_fraction": 0.4, "work_dir": str(root / "run")}
    loaders = {f"{split}_dataloader.num_workers": 0 for split in ("train", "val", "test")}
    runner = build_runner(load_config("mobius/resnet50_voc360", str(root), small | short | loaders))
    runner.train()
    assert len(runner.train_dataloader.dataset) == 4
    assert set(runner.val_loop.run()) == {
        f"multi-label/{name}" for name in ("accuracy", "precision_micro", "recall_micro")
    }
