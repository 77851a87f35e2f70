"""Time and memory of re-ranking and scoring at Market-1501's size, on made-up embeddings.

python benchmarks/reranking.py
"""

import argparse
import resource
import sys
import time

import numpy as np

from mmcanon.evaluation import Reranker, score_ranking, squared_distances

QUERIES, GALLERY, IDENTITIES, CAMERAS = 3368, 19732, 750, 6
NOISE = 3  # beside the spread between identities: enough that many neighbours are wrong, as real ones are

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--width", type=int, default=1024, help="of an embedding; ViT-L/14's by default")
width = parser.parse_args().width

random = np.random.default_rng(0)
identities, cameras = (random.integers(count, size=QUERIES + GALLERY) for count in (IDENTITIES, CAMERAS))
images = random.standard_normal((IDENTITIES, width), np.float32)[identities]
images += NOISE * random.standard_normal(images.shape, np.float32)
images /= np.linalg.norm(images, axis=1, keepdims=True)
labels = [*np.split(identities, [QUERIES]), *np.split(cameras, [QUERIES])]

print(f"{QUERIES} queries, {GALLERY} gallery images, {width} numbers each")
first = None
for name, distances in (("plain", squared_distances), ("re-ranked", Reranker())):
    cpu, wall = time.process_time(), time.perf_counter()
    result = score_ranking(distances(*np.split(images, [QUERIES])), *labels)
    cpu, wall = time.process_time() - cpu, time.perf_counter() - wall
    first = first or cpu
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
    cost = f"{cpu:6.1f} s CPU{cpu / first:6.1f}x{wall:7.1f} s wall{peak:6.2f} GB peak"
    print(f"  {name:<10}{cost}  mAP {result.mean_ap:.1f}")
