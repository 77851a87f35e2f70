#!/usr/bin/env bash
# Installs mmcanon outside the checkout, and runs it there: a freshly built wheel, or whatever pip makes of the argument,
# such as git+file:///path/to/clone. To save time, the dependencies are those of the Python that $PYTHON names.
set -euo pipefail
cd "$(dirname "$0")/.."
python=$("${PYTHON:-python3}" -c 'import sys; print(sys.executable)')
readme=$PWD/README.md
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
unset PYTHONPATH

package=${1:-}
if [ -z "$package" ]; then
  # From a copy, since a build/ folder left in the checkout would put stale files into the wheel.
  mkdir "$work/source"
  cp -R LICENSE README.md pyproject.toml setup.py configs mmcanon "$work/source"
  "$python" -m pip wheel --quiet --no-deps --wheel-dir "$work" "$work/source"
  rm -rf "$work/source"
  package=$(echo "$work"/mmcanon-*.whl)
fi

cd "$work"
"$python" -m venv --without-pip env
site='import sysconfig; print(sysconfig.get_path("purelib"))'
# A folder named in a .pth file does not have its own .pth files run, so an editable mmcanon there stays out of sight.
"$python" -c "$site" > "$(env/bin/python -c "$site")/dependencies.pth"
env/bin/python -m pip install --quiet --no-deps --ignore-installed "$package"
env/bin/python -c 'import sys, mmcanon; assert mmcanon.__file__.startswith(sys.prefix), mmcanon.__file__'

# The README's first example, which needs the ready-made head from the wheel.
awk '/^```python/ { inside = 1; next } inside && /^```/ { exit } inside' "$readme" > example.py
echo 'assert scores.shape == (2, 1000)' >> example.py
env/bin/python example.py

env/bin/mmcanon practice moths
env/bin/mmcanon align practice/moths/val/species_00 --out aligned --epochs 1 --scorer polar --accept  # too short to find a pose

# A few of these drawings, laid out as EU-Moths, and no download of weights.
mkdir -p data/eu-moths
cp -R practice/moths/val/species_00 data/eu-moths/images
for number in 0 1 2 3 4 5 6 7; do
  echo "$number 00$number.png" >> data/eu-moths/images.txt
  echo "$number" >> data/eu-moths/labels.txt
  echo $((number % 4)) >> data/eu-moths/tr_ID.txt
done
seq 200 > data/eu-moths/class_names.txt
env/bin/mmcanon train canon/resnet18_eumoths_fast --cfg-options model.backbone.init_cfg=None \
  train_cfg.max_epochs=2 custom_hooks.0.interval=1 > train.log || { cat train.log; exit 1; }
grep "Bootstrap after epoch 2" train.log
test -s work_dirs/resnet18_eumoths_fast/epoch_2.pth
echo "The installed package works."
