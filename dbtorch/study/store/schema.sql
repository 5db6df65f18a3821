-- Format 3 of a study's file. Vectors are little-endian float64.

CREATE TABLE study (
    settings TEXT NOT NULL,              -- JSON: what was chosen at creation
    form TEXT,                           -- JSON: how questions are encoded, from the first on
    answers INTEGER NOT NULL DEFAULT 0,  -- counted here, so that nothing has to scan
    revision INTEGER NOT NULL DEFAULT 0, -- goes up when the model must be fitted from scratch
    goal TEXT                            -- JSON: its name, top and budget; NULL is to serve
);

CREATE TABLE arms (
    number INTEGER PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    retired INTEGER NOT NULL DEFAULT 0
);

CREATE TABLE questions (
    number INTEGER PRIMARY KEY,
    features BLOB NOT NULL,    -- the encoded context; empty where there is none
    offered BLOB NOT NULL,     -- a byte for each arm or candidate: 1 if it was available
    context TEXT NOT NULL,     -- JSON
    candidates TEXT NOT NULL,  -- JSON: [[id, text or vector], ...] or null
    metadata TEXT NOT NULL     -- JSON
);

CREATE TABLE duels (
    number INTEGER PRIMARY KEY,
    id TEXT NOT NULL,
    question INTEGER NOT NULL REFERENCES questions,
    first NOT NULL,            -- an arm's name or a candidate's id
    second NOT NULL,
    probability REAL,          -- of the ordered pair; NULL for an imported vote
    model_version INTEGER,
    actions BLOB,              -- the two candidates, encoded
    answers INTEGER NOT NULL DEFAULT 0,
    time INTEGER NOT NULL DEFAULT (strftime('%s', 'now'))
);
CREATE INDEX pending ON duels (number) WHERE answers = 0;

CREATE TABLE answers (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    duel INTEGER NOT NULL REFERENCES duels,
    rater TEXT NOT NULL,
    outcome REAL NOT NULL,     -- the first's share of the win: 1, 0, 0.5 for a tie, or any between
    time INTEGER NOT NULL DEFAULT (strftime('%s', 'now')),
    weight REAL NOT NULL DEFAULT 1,
    first_length REAL,         -- of the two responses, where they are known
    second_length REAL,
    UNIQUE (duel, rater)
);

CREATE TRIGGER told AFTER INSERT ON answers BEGIN
    UPDATE study SET answers = answers + 1;
    UPDATE duels SET answers = answers + 1 WHERE number = new.duel;
END;

CREATE TRIGGER retracted AFTER DELETE ON answers BEGIN
    UPDATE study SET answers = answers - 1, revision = revision + 1;
    UPDATE duels SET answers = answers - 1 WHERE number = old.duel;
END;

CREATE TABLE model (
    version INTEGER NOT NULL,
    revision INTEGER NOT NULL,     -- the study's, when the fit began
    last_answer INTEGER NOT NULL,  -- the number of the last answer that it learned
    due_at INTEGER NOT NULL,       -- the count of answers that closes the epoch
    state BLOB                     -- an .npz of the learner; NULL while nothing is learned
);

CREATE TABLE imports (
    digest BLOB PRIMARY KEY,   -- of a whole log
    size INTEGER               -- its rows; NULL if it was imported in format 1
);
