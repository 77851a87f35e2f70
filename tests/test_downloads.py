"""The models that mmcanon chooses are asked for at a fixed commit, and a download that fails is one line."""

import re
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest
import torch
from safetensors.torch import save

from mmcanon.backbones import DEFAULT_BACKBONE, create_backbone
from mmcanon.errors import WeightsUnavailableError
from mmcanon.mm.inference import read_checkpoint
from tests.support import ROOT

CONFIGS = "".join(path.read_text(encoding="utf-8") for path in ROOT.glob("configs/**/*.py"))


@pytest.fixture
def revisions(monkeypatch):
    """Those that are asked of a hub which cannot be reached."""
    asked = []

    def download(*names, revision=None, **options):
        asked.append(revision)
        raise RuntimeError("The connection\nwas cut")

    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    monkeypatch.setattr("timm.models._hub.hf_hub_download", download)
    return asked


@pytest.mark.parametrize("source", sorted(set(re.findall(r'hf://[^"]+', CONFIGS))))
def test_the_weights_of_shipped_configs_are_pinned(source, revisions):
    with pytest.raises(WeightsUnavailableError, match=rf"\ACannot fetch the weights of {source[5:]}.*\Z"):
        read_checkpoint(source)
    assert re.fullmatch("[0-9a-f]{40}", revisions[0])


@pytest.mark.parametrize("name", [DEFAULT_BACKBONE, "resnet18.a1_in1k"])
def test_the_scorers_backbones_are_pinned(name, revisions):
    with pytest.raises(WeightsUnavailableError):
        create_backbone(name, pretrained=True, img_size=28)
    assert re.fullmatch("[0-9a-f]{40}", revisions[0])


def test_a_user_names_a_revision_or_gets_the_latest(revisions):
    for source in ("hf://timm/resnet18.a1_in1k@v2", "hf://someone/network"):
        with pytest.raises(WeightsUnavailableError):
            read_checkpoint(source)
    assert revisions == ["v2", None]


@pytest.mark.parametrize("name", ["model.pth", "model.safetensors"])
def test_a_failed_download_names_its_url_and_is_not_kept(name, tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    torch.save(weights := {"weight": torch.ones(99)}, tmp_path / "whole")
    whole = (tmp_path / "whole").read_bytes() if name.endswith("pth") else save(weights)
    answers = iter([(503, b""), (200, whole[:-99]), (200, whole)])

    class Unreliable(BaseHTTPRequestHandler):
        def do_GET(self):
            status, body = next(answers)
            self.send_response(status)
            self.send_header("Content-Length", str(len(whole)))
            self.end_headers()
            self.wfile.write(body)

    with HTTPServer(("127.0.0.1", 0), Unreliable) as server:
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/{name}"
        for _ in range(2):
            with pytest.raises(WeightsUnavailableError, match=f"Cannot fetch {url}"):
                read_checkpoint(url)
        assert read_checkpoint(url)["weight"].sum() == 99
        server.shutdown()
