-- E errors cut a read of N letters into at most E + 1 exact pieces, and the longest has this many.
CREATE OR REPLACE MACRO seed_length(read_length, errors) AS
    if(least(read_length, errors) < 0, error('seed_length takes no negative number'),
        read_length::BIGINT // (errors::BIGINT + 1));

-- A read has N - k + 1 k-mers, and each error spoils at most k of them.
CREATE OR REPLACE MACRO error_free_kmers(read_length, errors, k) AS
    CASE
        WHEN least(read_length, errors) < 0 OR k < 1
        THEN error('error_free_kmers takes no negative number, and a k of 1 or more')
        WHEN read_length + errors + k IS NOT NULL
        THEN greatest(read_length::BIGINT - k::BIGINT + 1 - k::BIGINT * errors::BIGINT, 0)
    END;
