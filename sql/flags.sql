-- Whether a read is one of a pair.
CREATE OR REPLACE MACRO is_paired(flag) AS flag & 1 <> 0;

-- Whether the mapper took a read and its mate for a normal fragment.
CREATE OR REPLACE MACRO is_proper_pair(flag) AS flag & 2 <> 0;

-- Whether a read has a place on the reference.
CREATE OR REPLACE MACRO is_mapped(flag) AS flag & 4 = 0;

-- Whether a read has a mate, and that has a place on the reference.
CREATE OR REPLACE MACRO is_mate_mapped(flag) AS flag & 9 = 1;

-- Whether a read lies on the reverse strand.
CREATE OR REPLACE MACRO is_reverse(flag) AS flag & 16 <> 0;

-- Whether a read's mate lies on the reverse strand.
CREATE OR REPLACE MACRO is_mate_reverse(flag) AS flag & 32 <> 0;

-- Whether a read is the first of its pair.
CREATE OR REPLACE MACRO is_first_mate(flag) AS flag & 64 <> 0;

-- Whether a read is the second of its pair.
CREATE OR REPLACE MACRO is_second_mate(flag) AS flag & 128 <> 0;

-- Whether a record is a further place for its read.
CREATE OR REPLACE MACRO is_secondary(flag) AS flag & 256 <> 0;

-- Whether a read failed the sequencer's quality checks.
CREATE OR REPLACE MACRO is_qc_failed(flag) AS flag & 512 <> 0;

-- Whether a read is marked as a copy of another.
CREATE OR REPLACE MACRO is_duplicate(flag) AS flag & 1024 <> 0;

-- Whether a record is a further part of a split read.
CREATE OR REPLACE MACRO is_supplementary(flag) AS flag & 2048 <> 0;

-- Whether a record is its read's main one: neither secondary nor supplementary.
CREATE OR REPLACE MACRO is_primary(flag) AS flag & 2304 = 0;

-- The value of one tag as text, or NULL if the record lacks it.
CREATE OR REPLACE MACRO sam_tag(tags, name) AS
    substr(list_filter(string_split(tags, chr(9)), lambda tag: starts_with(tag, name || ':'))[1], 6);
