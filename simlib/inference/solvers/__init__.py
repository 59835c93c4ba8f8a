"""The Gaussian posterior of all effects, by a factor or by iteration."""
