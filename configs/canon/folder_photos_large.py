# folder_photos on DINOv2-base, which has four times as many weights.
_base_ = ["folder_photos.py"]

model = dict(canonicalizer=dict(scorer=dict(backbone="vit_base_patch14_dinov2", memory_mb=1024)))
