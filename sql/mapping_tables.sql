-- The share of a genome that reads from random places cover, at a mean depth.
CREATE OR REPLACE MACRO expected_breadth(depth) AS
    if(depth < 0, error('expected_breadth takes no negative depth'), 1 - exp(-depth::DOUBLE));

-- Of a read's L bases, L - k + 1 start a k-mer.
CREATE OR REPLACE MACRO kmer_depth(depth, read_length, k) AS
    CASE
        WHEN depth < 0 OR least(read_length, k) < 1
        THEN error('kmer_depth takes no negative depth, and a read length and k of 1 or more')
        WHEN k IS NOT NULL
        THEN depth::DOUBLE * greatest(read_length::DOUBLE - k + 1, 0) / read_length
    END;

-- The counts of samtools flagstat, from the name of a mappings table.
CREATE OR REPLACE MACRO mapping_stats(mappings) AS TABLE
    WITH alike AS (
        SELECT sample, flag, chrom <> mate_chrom AS is_apart, mapq >= 5 AS is_sure, count(*) AS n,
            is_primary(flag) AS is_read, is_primary(flag) AND is_paired(flag) AS is_mate
        FROM query_table(mappings)
        GROUP BY ALL
    )
    SELECT sample,
        sum(n)::BIGINT AS records,
        sum(n * is_read::INT)::BIGINT AS reads,
        sum(n * is_secondary(flag)::INT)::BIGINT AS secondary,
        records - reads - secondary AS supplementary,
        sum(n * is_qc_failed(flag)::INT)::BIGINT AS qc_failed,
        sum(n * is_duplicate(flag)::INT)::BIGINT AS duplicate_records,
        sum(n * (is_read AND is_duplicate(flag))::INT)::BIGINT AS duplicates,
        sum(n * is_mapped(flag)::INT)::BIGINT AS mapped_records,
        sum(n * (is_read AND is_mapped(flag))::INT)::BIGINT AS mapped,
        mapped / nullif(reads, 0) AS mapped_fraction,
        sum(n * is_mate::INT)::BIGINT AS paired,
        sum(n * (is_mate AND is_first_mate(flag))::INT)::BIGINT AS first_mates,
        sum(n * (is_mate AND is_second_mate(flag))::INT)::BIGINT AS second_mates,
        sum(n * (is_mate AND is_mapped(flag) AND is_proper_pair(flag))::INT)::BIGINT AS properly_paired,
        sum(n * (is_mate AND is_mapped(flag) AND is_mate_mapped(flag))::INT)::BIGINT AS both_mapped,
        sum(n * (is_mate AND is_mapped(flag) AND NOT is_mate_mapped(flag))::INT)::BIGINT AS singletons,
        sum(n * (is_mate AND is_mapped(flag) AND is_mate_mapped(flag) AND is_apart IS TRUE)::INT)::BIGINT
            AS mate_on_other_chrom,
        sum(n * (is_mate AND is_mapped(flag) AND is_mate_mapped(flag) AND is_apart IS TRUE AND is_sure)::INT)::BIGINT
            AS mate_on_other_chrom_mapq5
    FROM alike
    GROUP BY sample
    ORDER BY sample;

-- How many pairs of each sample have each insert size. The first mate speaks for its pair.
CREATE OR REPLACE MACRO insert_sizes(mappings) AS TABLE
    SELECT sample, abs(template_length) AS insert_size, count(*) AS pairs,
        count(*) FILTER (is_proper_pair(flag)) AS proper_pairs
    FROM query_table(mappings)
    WHERE is_primary(flag) AND is_mapped(flag) AND is_mate_mapped(flag) AND is_first_mate(flag)
        AND NOT is_duplicate(flag) AND NOT is_qc_failed(flag) AND template_length <> 0
    GROUP BY ALL
    ORDER BY ALL;
