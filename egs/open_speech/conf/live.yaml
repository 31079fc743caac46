# `live`, continued from its earlier weights.
data:
  seconds: 4.08  # 256 frames
  batch_size: 32
  valid_mixtures: 208
  mixing:
    speed: 0.15
    corpus_weights: {libri: 3.5, call: 3, vctk: 1.5, commands: 0, audiomnist: 0.5}
    partial: 0.04
    conversation: 0.2
    lone: 0.04
    nobody: 0.005
    noise: 0.17
    music: 0.02
    noise_snr_db: [3, 28]
    room: 0.1
    rooms: 2000
    measured_room: 0.05
    moving: 0.04
    narrowband: 0.08
    leading_silence: 0.05

train:
  max_steps: 12000
  seed: 1
  loss: snr
  optimizer: {name: muon, lr: 1.8e-3, weight_decay: 0.05}
  schedule: {name: constant, warmup_steps: 200, cooldown: 0.8}
  average: 0.998
  valid_every: 2000
  log_every: 200
