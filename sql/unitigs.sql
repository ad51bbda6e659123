-- The links of a unitigs table, whole or filtered: all ends that share k - 1 bases.
CREATE OR REPLACE MACRO unitig_links(unitigs) AS TABLE
    WITH sides AS (
        SELECT sample, name, k, strand,
            if(strand = '+', first, reverse(translate(last, 'ACGT', 'TGCA'))) AS source,
            if(strand = '+', last, reverse(translate(first, 'ACGT', 'TGCA'))) AS target,
            canonical
        FROM (
            SELECT sample, name, k, canonical,
                replace(upper(left(sequence, k - 1)), 'U', 'T') AS first,
                replace(upper(right(sequence, k - 1)), 'U', 'T') AS last
            FROM query_table(unitigs) WHERE k > 1
        ), (VALUES ('+'), ('-')) AS strands(strand)
        WHERE canonical OR strand = '+'
    )
    SELECT x.sample, x.name AS a, x.strand AS a_strand, y.name AS b, y.strand AS b_strand,
        x.k - 1 AS overlap
    FROM sides AS x JOIN sides AS y ON x.sample = y.sample AND x.target = y.source
    WHERE NOT x.canonical OR (x.name, x.strand = '-') <= (y.name, y.strand = '+')
    ORDER BY ALL;
