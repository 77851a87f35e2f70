default_scope = "mmpretrain"
runner_type = "mmcanon.Runner"

default_hooks = dict(
    logger=dict(type="LoggerHook", interval=50),
    checkpoint=dict(type="mmcanon.AtomicCheckpointHook", interval=1, max_keep_ckpts=2),
    image_cache=dict(type="mmcanon.ImageCacheHook"),
    visualization=dict(type="VisualizationHook", enable=False),
)
env_cfg = dict(mp_cfg=dict(opencv_num_threads=0), dist_cfg=dict(backend="nccl"))
visualizer = dict(type="UniversalVisualizer", vis_backends=[dict(type="LocalVisBackend")])
randomness = dict(seed=0)

log_level = "INFO"
load_from = None
resume = False
