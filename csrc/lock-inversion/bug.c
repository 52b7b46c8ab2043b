/* Two threads move money between the same two accounts, in opposite directions. */
#include <pthread.h>
#include <stdio.h>

typedef struct {
  pthread_mutex_t lock;
  int balance;
} Account;

static Account checking = {PTHREAD_MUTEX_INITIALIZER, 100};
static Account savings = {PTHREAD_MUTEX_INITIALIZER, 100};
static pthread_barrier_t both_withdrew;

static void transfer(Account *from, Account *to, int amount) {
  pthread_mutex_lock(&from->lock);
  from->balance -= amount;
  pthread_barrier_wait(&both_withdrew); /* forces the unlucky order */
  pthread_mutex_lock(&to->lock);
  to->balance += amount;
  pthread_mutex_unlock(&to->lock);
  pthread_mutex_unlock(&from->lock);
}

static void *refund(void *unused) {
  transfer(&savings, &checking, 10);
  return NULL;
}

int main(void) {
  pthread_t thread;
  pthread_barrier_init(&both_withdrew, NULL, 2);
  fputs("transferring\n", stderr);
  if (pthread_create(&thread, NULL, refund, NULL)) return 1;
  transfer(&checking, &savings, 30);
  pthread_join(thread, NULL);
  return checking.balance == 80 && savings.balance == 120 ? 0 : 1;
}
