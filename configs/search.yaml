# What `valueq tune` searches unless told, in the syntax of the command line.
# A block applies if its heading is one of the run's choices, and a key if the run sets it.
net=standard:
  algo.lr: tag(log, interval(2e-4, 1e-2))
  algo.gamma: choice(0.98, 0.99, 0.995, 0.999)
  algo.batch_size: choice(32, 64, 128, 256)
  net.hidden: choice([64,64], [256], [128,128])
  net.layer_norm: choice(true, false)
  algo.trace_decay: interval(0.3, 0.95)
net=linear:
  algo.trace_decay: interval(0.3, 0.95)
  algo.lr: tag(log, interval(0.01, 1))
buffer=uniform: &replay
  buffer.capacity: tag(log, int(interval(5000, 500000)))
buffer=prioritized:
  <<: *replay
  buffer.alpha: interval(0.2, 0.8)
target=hard:
  target.period: tag(log, int(interval(8, 1000)))
target=polyak:
  target.tau: tag(log, interval(1e-3, 0.1))
explore=epsilon_greedy:
  explore.final: tag(log, interval(0.005, 0.3))
  explore.fraction: tag(log, interval(0.02, 0.8))
explore=boltzmann:
  explore.final_temperature: tag(log, interval(0.01, 1))
explore=inverse_gap:
  explore.final_strength: tag(log, interval(10, 1000))
source=rollout:
  algo.lr_power: interval(0.5, 1)
  algo.optimism: tag(log, interval(0.01, 3))
  algo.noise: tag(log, interval(0.01, 3))
  algo.prior_scale: tag(log, interval(0.3, 10))
  bonus.scale: tag(log, interval(0.02, 5))
