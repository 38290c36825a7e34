"""The students: their models, how rows become their inputs, and how they are built, run and saved."""
