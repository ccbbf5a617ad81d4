/* Claiming the control socket's path, and giving it up. */
#include "tests/unit/control/server_fixture.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "control/api/server_socket.h"

static int open_server(struct server **opened)
{
    return server_open(events, path, NULL, NULL, opened, &error);
}

static void assert_listening(void)
{
    int client = open_socket(connect);

    assert_true(client >= 0);
    close(client);
}

static void assert_refused(int code, const char *words)
{
    struct server *other = NULL;

    assert_int_equal(open_server(&other), -code);
    assert_null(other);
    assert_non_null(strstr(error.text, words));
}

static void the_socket_is_for_owner_and_group_under_any_umask(void **state)
{
    const mode_t masks[] = {0, 022, 077};
    struct stat file;

    for (size_t i = 0; i < ARRAY_SIZE(masks); i++) {
        struct server_socket listener;
        mode_t before = umask(masks[i]);

        assert_int_equal(server_socket_open(path, &listener, &error), 0);
        assert_int_equal(umask(before), masks[i]);
        assert_int_equal(listener.file.st_mode & 0117, 0); /* as bind() made it */
        assert_int_equal(stat(path, &file), 0);
        assert_int_equal(file.st_mode & 0777, 0660);
        server_socket_close(&listener);
    }
}

static void missing_folders_are_made_and_removed(void **state)
{
    snprintf(path, sizeof(path), "%s/a//b/s.sock", folder);
    assert_int_equal(open_server(&server), 0);
    assert_listening();
}

static void a_stale_socket_is_taken_over(void **state)
{
    close(open_socket(bind));
    assert_int_equal(access(path, F_OK), 0);
    assert_int_equal(open_server(&server), 0);
    assert_listening();
}

static void a_live_socket_is_refused_and_kept(void **state)
{
    assert_int_equal(open_server(&server), 0);
    assert_refused(EADDRINUSE, "in use");
    assert_listening();
}

static void a_stopped_switch_with_a_full_backlog_is_live(void **state)
{
    int listener = open_socket(bind);

    assert_int_equal(listen(listener, 0), 0);

    int waiting = open_socket(connect);
    assert_int_equal(open_socket(connect), -1);
    assert_refused(EADDRINUSE, "in use");
    close(waiting);
    close(listener);
    assert_int_equal(unlink(path), 0);
}

static void a_switch_that_has_yet_to_listen_is_not_taken_for_dead(void **state)
{
    char lock_path[80];

    snprintf(lock_path, sizeof(lock_path), "%s.lock", path);

    int lock = open(lock_path, O_RDWR | O_CREAT, 0600), listener = open_socket(bind);
    assert_int_equal(flock(lock, LOCK_EX), 0);
    assert_refused(EADDRINUSE, "starting");

    /* It is killed there, leaving both files. */
    close(lock);
    close(listener);
    assert_int_equal(open_server(&server), 0);
}

static void what_is_not_a_socket_is_never_removed(void **state)
{
    close(creat(path, 0600));
    assert_refused(ENOTSOCK, "not a socket");
    assert_int_equal(unlink(path), 0);

    assert_int_equal(symlink("nowhere", path), 0);
    assert_refused(ENOTSOCK, "not a socket");
    assert_int_equal(unlink(path), 0);

    assert_int_equal(open_server(&server), 0);
    assert_int_equal(unlink(path), 0);
    close(creat(path, 0600));
    server_close(server);
    server = NULL;
    assert_int_equal(unlink(path), 0);
}

static void a_path_that_cannot_be_a_socket_is_refused(void **state)
{
    char long_path[200];

    snprintf(long_path, sizeof(long_path), "%s/%0100d", folder, 0);
    assert_int_equal(server_open(events, long_path, NULL, NULL, &server, &error), -ENAMETOOLONG);
    assert_non_null(strstr(error.text, "107 bytes"));
    assert_int_equal(server_open(events, "", NULL, NULL, &server, &error), -ENOENT);
}

static pthread_barrier_t starting_line;

static void *race(void *listener)
{
    struct error ignored;

    pthread_barrier_wait(&starting_line);
    return server_socket_open(path, listener, &ignored) ? NULL : listener;
}

static void one_of_many_that_start_together_wins(void **state)
{
    struct server_socket listeners[4];
    pthread_t threads[ARRAY_SIZE(listeners)];

    pthread_barrier_init(&starting_line, NULL, ARRAY_SIZE(threads));
    for (int round = 0; round < 100; round++) {
        unsigned winners = 0;
        void *won;

        close(open_socket(bind));
        for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
            assert_int_equal(pthread_create(&threads[i], NULL, race, &listeners[i]), 0);
        for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
            winners += !pthread_join(threads[i], &won) && won;
        assert_int_equal(winners, 1);
        assert_listening();
        for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
            server_socket_close(&listeners[i]);
    }
    pthread_barrier_destroy(&starting_line);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, make_folder, remove_folder)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(the_socket_is_for_owner_and_group_under_any_umask),
        TEST(missing_folders_are_made_and_removed),
        TEST(a_stale_socket_is_taken_over),
        TEST(a_live_socket_is_refused_and_kept),
        TEST(a_stopped_switch_with_a_full_backlog_is_live),
        TEST(a_switch_that_has_yet_to_listen_is_not_taken_for_dead),
        TEST(what_is_not_a_socket_is_never_removed),
        TEST(a_path_that_cannot_be_a_socket_is_refused),
        TEST(one_of_many_that_start_together_wins),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
