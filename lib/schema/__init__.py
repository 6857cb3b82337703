"""The records that the other packages pass around: a design, a call, and a row of results."""
