"""A multiplicative tariff fitted to the model, and its review against the rates in force."""
