#include "journal/journal.h"
#define journal_watch(journal, subscriber) journal_subscribe(journal, subscriber)
#define journal_unwatch journal_unsubscribe
