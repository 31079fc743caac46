# `large`, grown from `base`. Its first six blocks and their own head are the next `base`, in EXP/early_exit.
model:
  sample_rate: 16000
  speakers: 2
  width: 64
  blocks: 12
  encoder: {name: bands, window: 512, bands: [[24, 3], [4, 14], [4, 32]], hidden: 128}
  norm: {name: rms}
  intra: [{name: swiglu, hidden: 128}, {name: attention, heads: 2, bias: false}]
  inter: [{name: swiglu, hidden: 128}, {name: attention, heads: 2, bias: false}]

data:
  seconds: 6.128  # 384 frames, about one window of `dptsep separate`
  batch_size: 16
  valid_mixtures: 208
  mixing:
    speed: 0.15
    corpus_weights: {libri: 3.5, call: 3, vctk: 1.5, commands: 0, audiomnist: 0.5}
    partial: 0.04
    conversation: 0.28
    lone: 0.05
    nobody: 0.005
    noise: 0.32
    music: 0.05
    noise_snr_db: [1, 26]
    room: 0.2
    rooms: 2000
    measured_room: 0.1
    moving: 0.08
    narrowband: 0.1
    leading_silence: 0.02

train:
  max_steps: 40000
  seed: 1
  loss: snr
  magnitude_weight: 0.2
  early_exit: {blocks: 6, weight: 0.6}
  optimizer: {name: muon, lr: 1.8e-3, weight_decay: 0.05}
  schedule: {name: constant, warmup_steps: 300, cooldown: 0.75}
  average: 0.998
  valid_every: 2000
  log_every: 200
