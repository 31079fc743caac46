# A multifaceted transformer: gated views, heads of different reach, and routed experts.
model:
  sample_rate: 16000
  width: 64
  blocks: 4
  encoder: {name: bands}
  norm: {name: layer, gain: 0.1}
  dropout: 0.02
  task: denoise  # It also learns `separate`, which leaves the background in.
  intra: &layers
    - {name: views, dropout: 0.1}
    - {name: ranged_attention, heads: 4, reach: [3, 12, null, null]}
    - {name: experts, hidden: 64, experts: 4}
  inter: *layers

data:
  seconds: 2.032  # 128 frames
  batch_size: 3
  mixing: {babble: 0.2}  # The tasks differ only where there is a background.

train:
  max_minutes: 120
  freeze: {weights: ["*.views.*"], steps: 200}
  optimizer: {name: muon, lr: 2.5e-3, weight_decay: 0.05}
  schedule: {name: constant, cooldown: 0.5}
