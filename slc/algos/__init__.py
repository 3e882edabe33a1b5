"""The mathematics, written once over `xp`. No I/O, no Gymnasium and no framework."""
