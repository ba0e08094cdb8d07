/* The runner's commands. Each gets the words after its name, and returns the exit status. */
#ifndef RUNNER_COMMANDS_H
#define RUNNER_COMMANDS_H

int serve_command(char **words);
int run_command(char **words);
int follow_command(char **words);
int release_command(char **words);
int remains_command(char **words);
int prune_command(char **words);
int put_command(char **words);
int tree_command(char **words);
int list_command(char **words);
int describe_command(char **words);
int await_command(char **words);
int pack_command(char **words);
int gather_command(char **words);

#endif
