#include "tests/unit/unit.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/mem.h"
#include "logic/proxy.h"

#define NONE "none"
#define MORE "more"
#define assert_claim(bytes, wanted) assert_in_any_pieces((bytes), sizeof(bytes) - 1, (wanted))

static const char *claim_of(const char *bytes, size_t size, size_t piece)
{
    static const char *const protocols[] = {"connect", "http", "socks5", "socks4"};
    static char text[512];
    struct pk_proxy proxy = {0};
    char address[INET6_ADDRSTRLEN] = "";

    for (size_t at = 0; at < size; at += piece) {
        memcpy(proxy.bytes, bytes + at, MIN_OF(piece, size - at));
        pk_proxy_read(&proxy, (uint32_t)MIN_OF(piece, size - at));
    }
    if (proxy.stage != PK_PROXY_FOUND)
        return pk_proxy_wants_more(&proxy) ? MORE : NONE;
    if (!proxy.name_size)
        inet_ntop(AF_INET6, &proxy.address, address, sizeof(address));
    snprintf(text, sizeof(text), "%s %.*s%s %u", protocols[proxy.protocol], (int)proxy.name_size,
             proxy.name, address, proxy.port);
    return text;
}

static void assert_in_any_pieces(const char *bytes, size_t size, const char *wanted)
{
    for (size_t piece = 1; piece <= MIN_OF(size, PK_PROXY_BYTES_MAX); piece++)
        assert_string_equal(claim_of(bytes, size, piece), wanted);
}

TEST(connect_needs_a_host_and_a_port)
{
    assert_claim("CONNECT PyPI.org:443 HTTP/1.1\r\n", "connect pypi.org 443");
    assert_claim("CONNECT [2001:DB8::1]:65535 HTTP/1.1", "connect 2001:db8::1 65535");
    assert_claim("CONNECT pypi.org:44", MORE);
    assert_claim("CONNECT pypi.org HTTP/1.1", NONE);
    assert_claim("CONNECT pypi.org:0 HTTP/1.1", NONE);
    assert_claim("CONNECT pypi.org:65536 HTTP/1.1", NONE);
    assert_claim("CONNECT pypi.org:4294967739 HTTP/1.1", NONE);
    assert_claim("CONNECT pypi.org:443/path HTTP/1.1", NONE);
    assert_claim("CONNECT :443 HTTP/1.1", NONE);
    assert_claim("CONNECT [name]:443 HTTP/1.1", NONE);
    assert_claim("CONNECT [::1:443 HTTP/1.1", NONE);
    assert_claim("CONNECT a\x1b[2J:443 HTTP/1.1", NONE);
    assert_claim("RECONNECT pypi.org:443 HTTP/1.1", NONE);
}

TEST(an_absolute_uri_has_its_scheme_s_port)
{
    assert_claim("GET http://deb.example/pool HTTP/1.1", "http deb.example 80");
    assert_claim("POST HTTPS://a_b.example?q HTTP/1.1", "http a_b.example 443");
    assert_claim("PROPFIND http://10.0.0.1:8080 HTTP/1.1", "http 10.0.0.1 8080");
    assert_claim("GET ftp://[::1]#", "http ::1 21");
    assert_claim("GET wss://live.example/", "http live.example 443");
    assert_claim("GET gopher://old.example/", NONE);
    assert_claim("GET /http://deb.example/ HTTP/1.1", NONE);
    assert_claim("GET http:///path", NONE);
    assert_claim("GET http://key\r\n", NONE);
}

TEST(a_login_is_passed_over)
{
    assert_claim("GET http://me:secret@host/", "http host 80");
    assert_claim("GET http://token@host:81/", "http host 81");
    assert_claim("GET http://me:1234@host/", "http host 80");
    assert_claim("GET http://m%40e:p@ss:[w]@host/", "http host 80");
    assert_claim("GET http://me:secret/more@host/", NONE);
    assert_claim("GET http://me:#secret@host/", NONE);
    assert_claim("GET http://secret@/", NONE);
    assert_claim("\5\1\2\1\2me\6secret\5\1\0\3\4host\0\x50", "socks5 host 80");
    assert_claim("\5\1\2\1\0\4\5\1\0\3\5\1\0\3\4host\0\x50", "socks5 host 80");
    assert_claim("\4\1\0\x50\0\0\0\1secret\0host\0", "socks4 host 80");
}

TEST(socks_names_a_host_or_an_address)
{
    assert_claim("\5\2\0\1\5\1\0\1\xc0\0\2\1\1\xbb", "socks5 ::ffff:192.0.2.1 443");
    assert_claim("\5\1\0\5\1\0\4\x20\1\x0d\xb8\0\0\0\0\0\0\0\0\0\0\0\1\0\x16",
                 "socks5 2001:db8::1 22");
    assert_claim("\5\1\0\5\1\0\3\3::1\0\x16", "socks5 ::1 22");
    assert_claim("\4\1\1\xbb\xc0\0\2\1\0", "socks4 ::ffff:192.0.2.1 443");
    assert_claim("\5\1\0", MORE);
    assert_claim("\5\0", NONE);
    assert_claim("\5\1\0\5\2\0\1\0\0\0\0\0\1", NONE);
    assert_claim("\5\1\0\5\1\0\3\0\0\1", NONE);
    assert_claim("\5\1\0\5\1\0\3\5me:pw\0\1", NONE);
    assert_claim("\5\1\0\5\1\0\3\3a/b\0\1", NONE);
    assert_claim("\4\2\0\x50\1\2\3\4\0", NONE);
    assert_claim("\4\1\0\x50\0\0\0\1\0\0", NONE);
}

TEST(other_protocols_end_at_once)
{
    assert_claim("\x16", NONE);
    assert_claim("SSH-", NONE);
    assert_claim("GET / ", NONE);
    assert_claim("PRI * ", NONE);
    assert_claim("*1\r\n", NONE);
    assert_claim("CONNECT\n", NONE);
    assert_claim("CONNECT {\"pass\":\"secret\"}\r\n", NONE);
    assert_claim("\4\1\0\0\1\2\3\4\0", NONE);
}

static const char *claim_padded(const char *format, int width)
{
    AUTO_FREE char *bytes = xasprintf(format, width, 0);

    return claim_of(bytes, strlen(bytes), 100);
}

TEST(names_and_requests_are_bounded)
{
    const int longest_login = PK_PROXY_BYTES_MAX - (int)strlen("GET http://@host/");

    assert_int_equal(strlen(claim_padded("CONNECT %0*d:1 ", PK_NAME_MAX)),
                     strlen("connect  1") + PK_NAME_MAX);
    assert_string_equal(claim_padded("CONNECT %0*d:1 ", PK_NAME_MAX + 1), NONE);
    assert_string_equal(claim_padded("GET http://%0*d@host/", longest_login), "http host 80");
    assert_string_equal(claim_padded("GET http://%0*d@host/", longest_login + 1), NONE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(connect_needs_a_host_and_a_port),
        cmocka_unit_test(an_absolute_uri_has_its_scheme_s_port),
        cmocka_unit_test(a_login_is_passed_over),
        cmocka_unit_test(socks_names_a_host_or_an_address),
        cmocka_unit_test(other_protocols_end_at_once),
        cmocka_unit_test(names_and_requests_are_bounded),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
