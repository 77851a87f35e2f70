# Appendix C gives two learning rates: 1e-4 goes to what is pretrained, and 1e-3 to what is new.
optim_wrapper = dict(
    optimizer=dict(type="AdamW", lr=1e-4, weight_decay=1e-3),
    paramwise_cfg=dict(custom_keys={"canonicalizer": dict(lr_mult=10), "head": dict(lr_mult=10)}),
    clip_grad=dict(max_norm=5.0),
)
param_scheduler = [dict(type="CosineAnnealingLR", by_epoch=True)]
auto_scale_lr = dict(base_batch_size=32)

train_cfg = dict(by_epoch=True, max_epochs=100, val_interval=1)
val_cfg = dict()
test_cfg = dict()
