# Independent draws by the inverse distribution function.
kind: inverse_cdf
