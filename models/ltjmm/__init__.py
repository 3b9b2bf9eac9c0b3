"""The latent time joint mixed-effects model of Iddi and colleagues."""
