# @package _global_
# The recommended agent: one configuration for any environment
defaults:
  - ddqn

algo:
  n_step: 5
  final_n_step: auto # 1, or 2 where there are many actions or continuous ones
  cut_returns: true

net:
  hidden: auto # [128, 128], or wider for a large image or a long run with factored heads
  dueling: ${if_equal:${oc.select:net.action_input},true,false,true}
