# The speaker embedding. Most speakers have one recording, so their microphone and room must vary a lot.
task: speaker_embedding

data:
  seconds: 2.04  # 51 frames
  batch_size: 128
  valid_mixtures: 512
  mixing:
    speed: 0.02
    tilt_db: 4
    level_db: 6
    same_corpus: 0.5
    corpus_weights: {libri: 1.5, call: 2, commands: 0.7}
    conversation: 0.25
    nobody: 0.05
    noise: 0.42
    music: 0.13
    noise_snr_db: [7, 32]
    room: 0.27
    rooms: 2000
    measured_room: 0.23
    moving: 0.1
    narrowband: 0.3

train:
  max_steps: 20000
  seed: 1
  optimizer: {name: muon, lr: 3.0e-3, weight_decay: 0.1}
  schedule: {name: constant, warmup_steps: 300, cooldown: 0.75}
  valid_every: 2000
  log_every: 200
