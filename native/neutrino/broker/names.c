#include "names.h"

#include "paths/namespace.h"

struct name {
    struct link link;
    int number;
    struct channel *channel;
    char text[NAME_MAX];
};

void (*on_name_attached)(const char *name);
static struct link names = EMPTY_LIST(names);
static size_t count;

struct channel *name_find(const char *text)
{
    EACH(struct name, name, &names)
        if (strcmp(name->text, text) == 0)
            return name->channel;
    return NULL;
}

int name_add(const char *text, struct channel *channel)
{
    static unsigned attached;
    if (strlen(text) >= NAME_MAX || !strchr(text, '/') || strstr(text, ".."))
        return -EINVAL;
    if (name_find(text) || count == MAX_NAMES)
        return count == MAX_NAMES ? -EAGAIN : -EEXIST;
    struct name *name = allocate(sizeof *name);
    *name = (struct name){.number = (int)(attached++ % INT_MAX), .channel = channel};
    strcpy(name->text, text);
    snprintf(channel->name, sizeof channel->name, "%s", strchr(text, '/') + 1);
    list_append(&names, &name->link);
    count++;
    namespace_show_name(text, true);
    on_name_attached(text);
    return name->number;
}

static void remove_name(struct name *name)
{
    namespace_show_name(name->text, false);
    list_remove(&name->link);
    count--;
    free(name);
}

int name_remove(pid_t owner, int64_t number)
{
    EACH(struct name, name, &names)
        if (name->channel->owner == owner && name->number == number)
            return remove_name(name), 0;
    return -EINVAL;
}

void names_forget(const struct channel *channel)
{
    EACH(struct name, name, &names)
        if (name->channel == channel)
            remove_name(name);
}
