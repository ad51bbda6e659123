"""Operations on reads and sequences: statistics, trimming and scalar functions."""
