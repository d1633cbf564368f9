"""Families of Spark runs (Garralda-Barrio, Eiras-Franco and Bolón-Canedo, 2024)."""
