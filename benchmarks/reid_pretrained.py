"""Score a re-identification config's pretrained backbone, before any training.

python benchmarks/reid_pretrained.py reid/resnet18_deepsportradar_fast --data-root data/moths-reid/deepsportradar
"""

import argparse
import tempfile

from mmcanon.cli.options.config import add_config_options, overrides
from mmcanon.mm.config import load_config
from mmcanon.mm.engine import build_runner

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("config")
add_config_options(parser)
arguments = parser.parse_args()
config = load_config(arguments.config, arguments.data_root, overrides(arguments))
config.model.head = None  # untrained, it has nothing to add

with tempfile.TemporaryDirectory() as config.work_dir:
    runner = build_runner(config)
    runner.model.init_weights()
    runner.test()
