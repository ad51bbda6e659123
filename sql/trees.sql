-- Each node's ancestors 1, 2, 4, 8 ... branches up, at the levels 0, 1, 2, 3 ... With these, the
-- other macros take a step per level, however deep the tree is.
CREATE OR REPLACE MACRO tree_jumps(tree) AS TABLE
    WITH RECURSIVE jumps(level, node, above) AS (
        SELECT 0, node, parent FROM query_table(tree) WHERE parent IS NOT NULL
        UNION
        SELECT if(x.level > 40, error('the tree has a cycle.'), x.level + 1), x.node, y.above
        FROM jumps AS x JOIN jumps AS y ON x.above = y.node
    )
    FROM jumps;

-- The rows of the nodes without children.
CREATE OR REPLACE MACRO leaves(tree) AS TABLE
    SELECT x.* FROM query_table(tree) AS x ANTI JOIN query_table(tree) AS y ON x.node = y.parent
    ORDER BY x.node;

-- The rows of all nodes under the node numbered `top`.
CREATE OR REPLACE MACRO descendants(tree, top) AS TABLE
    WITH RECURSIVE
        tree_top AS (SELECT top AS top_node),
        tree_steps AS MATERIALIZED (FROM tree_jumps(tree)),
        reached(level, node) AS (
            SELECT 0, x.node FROM query_table(tree) AS x JOIN tree_top ON x.node = top_node
            UNION ALL
            SELECT level + 1, node FROM (
                FROM reached
                UNION ALL
                SELECT r.level, s.node
                FROM reached AS r JOIN tree_steps AS s ON s.level = r.level AND s.above = r.node
            ) WHERE level <= (SELECT max(level) FROM tree_steps)
        )
    SELECT x.* FROM query_table(tree) AS x SEMI JOIN reached ON x.node = reached.node
    ANTI JOIN tree_top ON x.node = top_node
    ORDER BY x.node;

-- The row of the lowest node that has all of a list of names at or under it.
CREATE OR REPLACE MACRO common_ancestor(tree, names) AS TABLE
    WITH RECURSIVE
        tree_steps AS MATERIALIZED (FROM tree_jumps(tree)),
        named AS MATERIALIZED (
            SELECT node FROM query_table(tree) WHERE name::VARCHAR IN (SELECT unnest(names))
        ),
        counts(level, node, below) AS (
            SELECT 0, node, 1::BIGINT FROM named
            UNION ALL
            SELECT level + 1, node, sum(below)::BIGINT FROM (
                FROM counts
                UNION ALL
                SELECT c.level, s.above, c.below
                FROM counts AS c JOIN tree_steps AS s ON s.level = c.level AND s.node = c.node
            ) WHERE level <= (SELECT max(level) FROM tree_steps) GROUP BY level, node
        ),
        common AS MATERIALIZED (
            SELECT x.* FROM query_table(tree) AS x
            SEMI JOIN counts AS c ON x.node = c.node AND c.below = (SELECT count(*) FROM named)
        )
    SELECT x.* FROM common AS x ANTI JOIN common AS y ON x.node = y.parent;
