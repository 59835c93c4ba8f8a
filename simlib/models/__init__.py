"""What is fitted: the model, its design, its parameters and its likelihood."""
