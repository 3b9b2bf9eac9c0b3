"""The contrastive latent variable model and the progressive HMM of Severson and colleagues (2021)."""
