-- A k-mer is (1 << 2k) | code, with A=0, C=1, G=2, T=3 and the first base highest:
-- a BIGINT up to k = 31, and the same bits as a big-endian BLOB up to k = 127.

-- The marker and the bases, as a string of bits.
CREATE OR REPLACE MACRO _kmer_bits(bases) AS
    '1' || replace(replace(replace(replace(bases, 'A', '00'), 'C', '01'), 'G', '10'), 'T', '11');

CREATE OR REPLACE MACRO _as_written(bases) AS translate(bases, 'acgtuU', 'ACGTTT');

CREATE OR REPLACE MACRO _lesser_strand(bases) AS
    least(_as_written(bases), reverse(translate(bases, 'ACGTUacgtu', 'TGCAATGCAA')));

CREATE OR REPLACE MACRO _checked_kmer(code, bases, shortest, longest) AS
    CASE
        WHEN ltrim(bases, 'ACGTUacgtu') <> '' OR strlen(bases) NOT BETWEEN shortest AND longest
        THEN error(format(
            '''{}'' is no k-mer: kmer and stranded_kmer take 1 to 31 letters of ACGTU, and long_kmer 32 to 127',
            bases
        ))
        ELSE code
    END;

-- The canonical k-mer of up to 31 bases: either strand gives the same value.
CREATE OR REPLACE MACRO kmer(bases) AS
    _checked_kmer(_kmer_bits(_lesser_strand(bases))::BIT::BIGINT, bases, 1, 31);

-- The k-mer as written, for tables counted with canonical := false.
CREATE OR REPLACE MACRO stranded_kmer(bases) AS
    _checked_kmer(_kmer_bits(_as_written(bases))::BIT::BIGINT, bases, 1, 31);

-- A k-mer of 32 to 127 bases.
CREATE OR REPLACE MACRO long_kmer(bases, canonical := true) AS
    _checked_kmer(
        unbin(_kmer_bits(if(canonical, _lesser_strand(bases), _as_written(bases)))), bases, 32, 127
    );

-- A k-mer's k, or NULL if the value is no k-mer. The first hexadecimal digit holds the marker
-- bit: alone, or with one base.
CREATE OR REPLACE MACRO _kmer_length(digits) AS
    CASE
        WHEN digits >= '4' AND digits < '8' THEN 2 * strlen(digits) - 1
        WHEN digits > '1' AND digits < '2' THEN 2 * strlen(digits) - 2
    END;

CREATE OR REPLACE MACRO kmer_length(code) AS _kmer_length(ltrim(hex(code), '0'));

-- A k-mer's bases. Each hexadecimal digit is two of them.
CREATE OR REPLACE MACRO kmer_text(code) AS
    right(
        upper(
            replace(replace(replace(replace(replace(replace(replace(replace(
            replace(replace(replace(replace(replace(replace(replace(replace(hex(code),
                '0', 'aa'), '1', 'ac'), '2', 'ag'), '3', 'at'),
                '4', 'ca'), '5', 'cc'), '6', 'cg'), '7', 'ct'),
                '8', 'ga'), '9', 'gc'), 'A', 'gg'), 'B', 'gt'),
                'C', 'ta'), 'D', 'tc'), 'E', 'tg'), 'F', 'tt')
        ),
        coalesce(kmer_length(code), error(code::VARCHAR || ' is not a k-mer'))
    );
