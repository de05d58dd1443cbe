"""What a model is: the equation language, and the index equations that it lowers to."""
