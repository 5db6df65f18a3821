# Your log of votes, whose win rates answer the duels.
# From `make conf`. To change the values, rename a copy and pass --config-dir.
name: battles
path: null # required
context: null # a list or a name
arms: null # a list
first: null # a name
second: null # a name
winner: null # a list or a name
loser: null # a name
first_score: null # a name
second_score: null # a name
outcomes: null # a list or a name
lower_is_better: false # true or false
join: null # a name
join_on: null # a list or a name
categorical: null # a list or a name
text: auto
weight: null # a name
where: null # a list or a name
higher_is_better: null # true or false
