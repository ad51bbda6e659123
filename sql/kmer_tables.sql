-- Each takes the name of a table with the columns sample, kmer and count, and no k-mer twice in
-- a sample.

-- How many distinct k-mers of each sample occur once, twice, and so on.
CREATE OR REPLACE MACRO kmer_spectrum(counts) AS TABLE
    SELECT sample, kmer_length(min(kmer)) AS k, count, count(*) AS kmers
    FROM query_table(counts)
    GROUP BY sample, count
    ORDER BY ALL;

-- The k-mers that at least min_samples samples hold min_count times each; by default, all samples.
CREATE OR REPLACE MACRO shared_kmers(counts, min_samples := NULL, min_count := 1) AS TABLE
    SELECT kmer, count(*) AS samples, sum(count)::BIGINT AS count
    FROM query_table(counts) AS given
    WHERE given.count >= min_count
    GROUP BY kmer
    HAVING samples >= coalesce(min_samples, (SELECT count(DISTINCT sample) FROM query_table(counts)))
    ORDER BY kmer;

-- The k-mers that one sample holds min_count times, and no other holds at all.
CREATE OR REPLACE MACRO private_kmers(counts, min_count := 1) AS TABLE
    SELECT sample, kmer, count
    FROM query_table(counts)
        ANTI JOIN (SELECT kmer FROM query_table(counts) GROUP BY kmer HAVING count(*) > 1) USING (kmer)
    WHERE count >= min_count
    ORDER BY sample, kmer;
