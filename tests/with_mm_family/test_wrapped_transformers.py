"""Wrapped Transformers models answer in the frame of the image that was given, and train under `Trainer`."""

import copy

import pytest
import torch

from mmcanon.errors import InputError
from tests.landmark_models import guide_example, spotted, turned, wrapped

transformers = pytest.importorskip("transformers")

VIT = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1, "image_size": 64}


@pytest.fixture
def detr():
    backbone = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1], out_features=["stage2"])
    config = transformers.DetrConfig(
        backbone_config=backbone, d_model=32, encoder_layers=1, decoder_layers=1, num_queries=5, init_std=0.3
    )
    return transformers.DetrForObjectDetection(config).eval()


@torch.no_grad()
def test_boxes_turn_with_the_photo(detr):
    upright, sideways = detr(spotted()[None]), turned(spotted(), 90)[None]
    x, y, width, height = upright.pred_boxes.unbind(dim=-1)
    expected = upright.logits, torch.stack([y, 1 - x, height, width], dim=-1)
    robust, mask = wrapped(detr), torch.ones(1, 96, 64)
    for output in (robust(pixel_values=sideways, pixel_mask=mask), robust(sideways, mask)):
        torch.testing.assert_close((output.logits, output.pred_boxes), expected)
    torch.testing.assert_close(robust(sideways, return_dict=False)[:2], expected)
    with pytest.raises(InputError, match="padded batch"):
        robust(sideways, mask.tril())


@torch.no_grad()
def test_a_detectors_targets_turn_with_the_photo(detr):
    def labels(*box):
        return [transformers.BatchFeature({"class_labels": torch.tensor([1]), "boxes": torch.tensor([box])})]

    loss = wrapped(detr)(turned(spotted(), 90)[None], labels=labels(0.3, 0.8, 0.4, 0.1)).loss
    torch.testing.assert_close(loss, detr(spotted()[None], labels=labels(0.2, 0.3, 0.1, 0.4)).loss)


@torch.no_grad()
@pytest.mark.parametrize("name", ["RTDetr", "DFine", "DeformableDetr"])
def test_detrs_successors_need_no_declaration_either(name):
    backbone = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8] * 3, depths=[1] * 3, out_indices=[1, 2, 3])
    sizes = {"d_model": 32, "encoder_layers": 1, "decoder_layers": 2, "num_queries": 5, "encoder_hidden_dim": 32}
    sizes |= {"encoder_in_channels": [8] * 3, "decoder_in_channels": [32] * 3}
    config = getattr(transformers, f"{name}Config")(backbone_config=backbone, **sizes)
    model, sideways = transformers.AutoModelForObjectDetection.from_config(config).eval(), turned(spotted(), 90)[None]
    x, y, width, height = model(spotted()[None]).pred_boxes.unbind(dim=-1)
    torch.testing.assert_close(wrapped(model)(sideways).pred_boxes, torch.stack([y, 1 - x, height, width], dim=-1))
    labels = [{"class_labels": torch.tensor([1]), "boxes": torch.tensor([[0.3, 0.8, 0.4, 0.1]])}]
    assert wrapped(model).train()(sideways, labels=labels).loss > 0


@torch.no_grad()
def test_a_segmenters_maps_and_labels():
    sizes = {"hidden_sizes": [8] * 4, "num_attention_heads": [1] * 4, "depths": [1] * 4, "decoder_hidden_size": 8}
    model = transformers.SegformerForSemanticSegmentation(transformers.SegformerConfig(**sizes)).eval()
    photo, labels = spotted()[None], torch.randint(2, (1, 64, 96))
    found, upright = wrapped(model)(turned(photo, 90), labels=turned(labels, 90)), model(photo, labels=labels)
    torch.testing.assert_close((found.loss, found.logits), (upright.loss, turned(upright.logits, 90)))


@torch.no_grad()
def test_a_backbones_patches_come_back_and_its_attentions_need_a_declaration():
    model = transformers.Dinov2Model(
        transformers.Dinov2Config(**VIT, patch_size=16, attn_implementation="eager")
    ).eval()
    found, upright = wrapped(model)(turned(spotted(), 90)[None]), model(spotted()[None])
    patches = upright.last_hidden_state[:, 1:].unflatten(1, (4, 6)).rot90(1, (1, 2)).flatten(1, 2)
    torch.testing.assert_close((found.pooler_output, found.last_hidden_state[:, 1:]), (upright.pooler_output, patches))
    with pytest.raises(InputError, match=r"add outputs=\{'attentions'"):
        wrapped(model)(spotted()[None], output_attentions=True)


@torch.no_grad()
def test_clip_takes_its_texts_first():
    text = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1}
    model = transformers.CLIPModel(transformers.CLIPConfig(text_config=text, vision_config=VIT)).eval()
    photo, texts = spotted(64, 64)[None], torch.randint(9, (3, 4))
    found = wrapped(model)(texts, turned(photo, 90))
    torch.testing.assert_close(found.logits_per_image, model(texts, photo).logits_per_image)
    features = wrapped(model).get_image_features(turned(photo, 90))
    torch.testing.assert_close(features.pooler_output, model.get_image_features(photo).pooler_output)


def test_the_guides_trainer_reports_metrics_saves_the_model_and_resumes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    config = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8], depths=[1])
    model = transformers.ResNetForImageClassification(config)
    photos = [{"pixel_values": turned(spotted(64, 64, row), 90 * row), "labels": row % 2} for row in range(4)]
    robust, untrained = wrapped(model), wrapped(copy.deepcopy(model))
    names = guide_example("TrainingArguments", robust=robust, train_set=photos, val_set=photos)

    images, labels = torch.stack([spotted(64, 64, row) for row in range(4)]), torch.arange(4) % 2
    upright = transformers.AutoModelForImageClassification.from_pretrained("tuned")(images, labels=labels)
    assert names["metrics"]["eval_loss"] == pytest.approx(upright.loss.item())
    assert names["metrics"]["eval_accuracy"] == (upright.logits.argmax(dim=1) == labels).float().mean()
    assert not torch.equal(untrained.classifier[1].weight, model.classifier[1].weight)

    transformers.Trainer(untrained, names["trainer"].args, train_dataset=photos).train(resume_from_checkpoint=True)
    torch.testing.assert_close(untrained.state_dict(), robust.state_dict())


def test_a_wrapper_that_passes_for_its_model_still_copies_and_exports():
    robust = wrapped(transformers.ViTForImageClassification(transformers.ViTConfig(**VIT)))
    photos = torch.stack([turned(spotted(64, 64), degrees) for degrees in (0, 90, 180)])
    batch = {"pixel_values": {0: torch.export.Dim("batch")}}
    exported = torch.export.export(copy.deepcopy(robust), (photos[:2],), dynamic_shapes=batch).module()
    torch.testing.assert_close(exported(photos).logits, robust.model(photos[[0, 0, 0]]).logits)
