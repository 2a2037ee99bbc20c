"""What every layer shares: types, layouts, options, devices, tuning tables and plans."""
