"""The methods that `compare_methods.py` trains, each as a change to one config."""

from mmengine.config import Config

from mmcanon.mm.config import LOADERS, load_config

OURS = "ours"
TEST_TIME_TURNS = [360 * step / 17 for step in (0, 4, 8, 13)]  # about quarter turns
TEST_TIME = "test-time augmentation"  # of the rotation-augmented model, which is the stronger choice
METHODS = [
    "vanilla",
    "rotation augmentation",
    "rotoscale augmentation",
    TEST_TIME,
    "equivariant classifier",
    "prior only",
    "paper's bootstrap",
    OURS,
]


def sweep_name(setting: str) -> str:
    interval, fraction = int(setting.partition(":")[0]), float(setting.partition(":")[2])
    return "paper's bootstrap" if (interval, fraction) == (5, 0.01) else f"bootstrap N={interval} alpha={fraction}"


def config_of(method: str, data_root: str, size: int, depth: int) -> Config:
    """All share the input size, the optimiser, the mask and the other augmentation, and all but one the backbone."""
    config = load_config("canon/resnet18_eumoths_stable_boot", data_root)
    model, augment = config.model, config.train_dataloader.dataset.pipeline[1]
    model.backbone.depth, model.backbone.init_cfg.checkpoint = depth, f"hf://timm/resnet{depth}.a1_in1k"
    model.head.in_channels = 512 if depth < 50 else 2048
    model.classifier_size = size
    for loader in LOADERS:
        config[loader].dataset.pipeline[1].size = 2 * size if method == OURS else size
    if method == OURS:
        return config
    del model["classifier_size"]
    config.custom_hooks = []
    if "prior" in method or "bootstrap" in method:
        # The paper's loss and gradients. Its steerable scorer would take hours on a CPU, so ours stands in.
        model.canonicalizer = {"type": "mmcanon.CanonicalizerNeck", "scorer": {"type": "mmcanon.PolarScorer"}}
        if "bootstrap" in method:
            interval, fraction = (part.split("=")[1] for part in method.split()[1:]) if "=" in method else (5, 0.01)
            config.custom_hooks = [dict(type="mmcanon.BootstrapHook", interval=int(interval), fraction=float(fraction))]
        return config
    model.type = "ImageClassifier"
    del model["canonicalizer"], model["channels_last"]
    if "augmentation" in method:
        augment.degrees = 180
    if method == "rotoscale augmentation":
        augment.zoom, augment.padding_mode = (augment.zoom[0] / 1.25, augment.zoom[1]), "constant"
    if method == "equivariant classifier":
        model.backbone = {"type": "mmcanon.InvariantResNet", "order": 4, "width": 8, "input_size": size // 16 * 16 + 1}
        model.neck, model.head.in_channels = None, 64
    return config
