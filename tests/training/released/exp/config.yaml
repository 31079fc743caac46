model:
  sample_rate: 16000
  speakers: 2
  width: 4
  blocks: 1
  causal: false
  encoder:
    name: bands
    window: 64
    bands:
    - [8, 4]
    hidden: 4
  positions: none
  norm: {name: rms, place: pre, eps: 1.0e-05, gain: 1.0}
  dropout: 0.0
  intra: []
  inter:
  - {name: swiglu, dropout: null, hidden: 4}
  - {name: attention, dropout: null, heads: 2, bias: false}
  attractor: null
  task: null
  calibrated: false
  raw_input: false
data:
  seconds: 0.3
  batch_size: 3
  workers: null
  valid_mixtures: 100
  mask_padding: false
  mixing:
    speed: 0.12
    tilt_db: 3.0
    level_db: 10.0
    same_corpus: 0.85
    partial: 0.0
    turns: 0.0
    fewer: 0.0
    lone: 0.0
    nobody: 0.0
    noise: 0.0
    babble: 0.0
    noise_snr_db: [3.0, 30.0]
    room: 0.0
    rooms: 300
    narrowband: 0.0
    codec: 0.0
  cache: null
train:
  max_steps: 3
  max_minutes: null
  seed: 0
  loss: snr
  si_snr_steps: 3000
  presence: {weight: 5.0, smoothing: 0.1}
  freeze:
    weights: []
    steps: null
  optimizer:
    name: muon
    lr: 0.02
    betas: [0.9, 0.99]
    eps: 1.0e-08
    weight_decay: 0.05
  schedule: {name: constant, warmup_steps: 1, cooldown: 0.0, epoch_steps: 20000}
  precision: fp32
  accumulate: 1
  clip: 5.0
  average: 0.995
  recompute: false
  compile: false
  valid_every: 1000
  patience: null
  save_minutes: 5.0
  log_every: 1
distill: null
