"""The deep workloads. Both sides get the same network, batch size and number of updates."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Work:
    env: str
    steps: int
    hidden: tuple[int, ...] = (64, 64)
    batch_size: int = 32
    train_every: int = 4
    gradient_steps: int = 1
    target_steps: int = 500
    lr: float = 1e-3
    warmup: int = 1000
    capacity: int = 100_000
    epsilon_fraction: float = 0.16
    epsilon_final: float = 0.04
    activation: str = "relu"
    device: str = "cpu"

    def overrides(self) -> list[str]:
        """The same work for valueq, with Stable-Baselines3's loss and clipping."""
        period = max(self.target_steps // self.train_every, 1) * self.gradient_steps
        settings = {
            "algo": "dqn",
            "env": self.env,
            "tuned": "none",
            "device": self.device,
            "loss": "huber",
            "steps": self.steps,
            "net.hidden": list(self.hidden),
            "net.activation": self.activation,
            "net.layer_norm": False,
            "net.weight_decay": 0,
            "algo.centre_rewards": False,
            "algo.follow_scales": False,
            "algo.lr": self.lr,
            "algo.lr_schedule": "constant",
            "algo.max_grad_norm": 10,
            "algo.batch_size": self.batch_size,
            "algo.warmup": self.warmup,
            "algo.train_every": self.train_every,
            "algo.gradient_steps": self.gradient_steps,
            "buffer.capacity": self.capacity,
            "target.period": period,
            "explore.fraction": self.epsilon_fraction,
            "explore.final": self.epsilon_final,
            "eval.every": 0,
            "eval.episodes": 1,
        }
        return [f"{key}={value}" for key, value in settings.items()]


WORK = {
    "narrow": Work("CartPole-v1", 50_000),
    "narrow-72x56": Work("CartPole-v1", 50_000, (72, 56)),
    # RL Zoo's settings for CartPole-v1 and LunarLander-v3.
    "wide": Work("CartPole-v1", 50_000, (256, 256), 64, 256, 128, target_steps=10, lr=2.3e-3),
    "lander": Work("LunarLander-v3", 20_000, (256, 256), 128, 4, 4, 250, lr=6.3e-4, warmup=0),
    "deep": Work("CartPole-v1", 20_000, (128, 128, 128)),
    "tanh": Work("Acrobot-v1", 20_000, (128, 96), activation="tanh"),
    "minatar": Work("MinAtar/Breakout-v0", 6000, (128,), train_every=1, lr=2.5e-4),
    "pong": Work("ALE/Pong-v5", 2500, (512,), lr=1e-4, warmup=200, capacity=10_000),
}
WORK["pong-gpu"] = replace(WORK["pong"], device="cuda")
