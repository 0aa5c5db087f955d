/* `weir top` on a terminal: colours, keys, and the way back to the shell. */
#define NCURSES_WIDECHAR 1

#include <curses.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/process.h"
#include "cli/client.h"
#include "cli/output/print.h"
#include "cli/top/top.h"

#define REFRESH_NS NS_PER_SECOND
#define ESCAPE	   27
#define DELETE	   127
#define PAGE_ROWS  10

static const struct {
	short foreground;
	attr_t with_colour;
	attr_t without;
} styles[STYLE_COUNT] = {
	[STYLE_PLAIN] = {-1, A_NORMAL, A_NORMAL},
	[STYLE_BAR] = {COLOR_CYAN, A_REVERSE, A_REVERSE},
	[STYLE_HEADING] = {COLOR_CYAN, A_BOLD, A_BOLD},
	[STYLE_FAINT] = {-1, A_DIM, A_NORMAL},
	[STYLE_PASSED] = {COLOR_GREEN, A_NORMAL, A_NORMAL},
	[STYLE_LIMITED] = {COLOR_RED, A_NORMAL, A_BOLD},
	[STYLE_WARNING] = {COLOR_YELLOW, A_NORMAL, A_BOLD},
	[STYLE_SELECTED] = {-1, A_REVERSE, A_REVERSE},
};

struct session {
	struct top *top;
	bool has_colour;
	bool is_filtering;
	/* The source that the ban prompt asks about; the rows may move meanwhile. */
	char ban_target[52];
};

static volatile sig_atomic_t ending;

static void on_signal(int number)
{
	(void)number;
	ending = true;
}

static bool start_colours(void)
{
	const char *no_color = getenv("NO_COLOR");

	if ((no_color && *no_color) || !has_colors() || start_color() == ERR ||
	    use_default_colors() == ERR)
		return false;
	for (int style = 0; style < STYLE_COUNT; style++)
		init_pair((short)(style + 1), styles[style].foreground, -1);
	return true;
}

static void show(const struct session *session)
{
	CLEANUP(canvas_free) struct canvas canvas = canvas_make(COLS, LINES);

	top_draw(session->top, &canvas);
	for (int i = 0; i < canvas.width * canvas.height; i++) {
		enum style style = canvas.cells[i].style;
		cchar_t cell;

		setcchar(&cell, (wchar_t[]){canvas.cells[i].character, 0},
			 session->has_colour ? styles[style].with_colour : styles[style].without,
			 (short)(session->has_colour ? style + 1 : 0), NULL);
		mvadd_wch(i / canvas.width, i % canvas.width, &cell);
	}
	refresh();
}

/* SIGWINCH is blocked meanwhile, since it would interrupt the request to the controller. */
static void update(struct top *top, bool runtime)
{
	sigset_t resize;

	sigemptyset(&resize);
	sigaddset(&resize, SIGWINCH);
	sigprocmask(SIG_BLOCK, &resize, NULL);
	if (!top_refresh(top, runtime, &top->problem))
		*top->problem.text = '\0';
	sigprocmask(SIG_UNBLOCK, &resize, NULL);
}

static void move_selection(struct top *top, int rows)
{
	json_auto_t *sources = top_rows(top, "sources");
	int row = MIN((int)top_selection(top, sources) + rows, (int)json_array_size(sources) - 1);

	snprintf(top->selected, sizeof(top->selected), "%s",
		 text_at(json_array_get(sources, (size_t)MAX(row, 0)), "source"));
}

static void ask_to_ban(struct session *session)
{
	struct top *top = session->top;

	move_selection(top, 0);
	memcpy(session->ban_target, top->selected, sizeof(session->ban_target));
	if (*session->ban_target)
		error_set(&top->footer, 0, "ban %s for " TOP_BAN_FOR "? y/n", session->ban_target);
	else
		error_set(&top->footer, 0, "no source is selected");
}

static void ban(struct top *top, char *source)
{
	struct invocation call = {.command = "ban",
				  .instance = top->call->instance,
				  .duration = TOP_BAN_FOR,
				  .can_force = true};
	json_auto_t *outcome = NULL;

	if (change_send(&call, json_pack("{s[s]}", "prefixes", source), NULL, &outcome,
			&top->footer))
		error_wrap(&top->footer, 0, "not banned");
	else
		error_set(&top->footer, 0, "banned %s for " TOP_BAN_FOR "; `weir unban` lifts it",
			  source);
	update(top, false);
}

static void edit_filter(struct session *session, int key)
{
	struct top *top = session->top;
	size_t length = strlen(top->filter);

	if (key == ESCAPE)
		length = 0;
	else if ((key == KEY_BACKSPACE || key == DELETE || key == '\b') && length)
		length--;
	else if (key > ' ' && key < DELETE && length + 1 < sizeof(top->filter))
		top->filter[length++] = (char)key;
	top->filter[length] = '\0';
	session->is_filtering = key != ESCAPE && key != '\n' && key != KEY_ENTER;
	if (session->is_filtering)
		error_set(&top->footer, 0, "filter: %s_", top->filter);
}

static void take_command(struct session *session, int key)
{
	struct top *top = session->top;

	switch (key) {
	case KEY_UP:
	case 'k':
		move_selection(top, -1);
		break;
	case KEY_DOWN:
	case 'j':
		move_selection(top, 1);
		break;
	case KEY_PPAGE:
	case KEY_NPAGE:
		move_selection(top, key == KEY_PPAGE ? -PAGE_ROWS : PAGE_ROWS);
		break;
	case KEY_HOME:
		*top->selected = '\0';
		break;
	case 's':
		top->order = (top->order + 1) % SORT_ORDERS;
		*top->selected = '\0';
		update(top, false);
		break;
	case '/':
	case ESCAPE:
		edit_filter(session, key == '/' ? 0 : key);
		break;
	case 'b':
		ask_to_ban(session);
		break;
	case '?':
	case 'h':
		top->shows_help = true;
		break;
	case 'q':
		ending = true;
		break;
	default:
		break;
	}
}

static void take_key(struct session *session, int key)
{
	struct top *top = session->top;

	*top->footer.text = '\0';
	if (session->is_filtering) {
		edit_filter(session, key);
	} else if (*session->ban_target) {
		if (key == 'y' || key == 'Y')
			ban(top, session->ban_target);
		*session->ban_target = '\0';
	} else if (top->shows_help && key != 'q') {
		top->shows_help = false;
	} else {
		take_command(session, key);
	}
}

static bool terminal_is_gone(void)
{
	struct pollfd terminal = {.fd = STDIN_FILENO};

	return poll(&terminal, 1, 0) > 0;
}

static void run(struct session *session)
{
	uint64_t due_ns = boot_ns() + REFRESH_NS / 2;

	while (!ending && !terminal_is_gone()) {
		uint64_t now_ns = boot_ns();
		int key;

		if (now_ns >= due_ns) {
			update(session->top, true);
			due_ns = boot_ns() + REFRESH_NS;
			continue;
		}
		show(session);
		timeout((int)((due_ns - now_ns) / NS_PER_MS) + 1);
		if ((key = getch()) != ERR && key != KEY_RESIZE)
			take_key(session, key);
	}
}

int top_show(struct top *top, struct error *err)
{
	struct session session = {.top = top};
	SCREEN *screen;

	process_on_ending(on_signal);
	if (!(screen = newterm(NULL, stdout, stdin)))
		return error_set(err, -ENOTTY,
				 "TERM names no terminal that is known here; `weir top --for 2s` "
				 "prints one snapshot");
	cbreak();
	noecho();
	curs_set(0);
	keypad(stdscr, true);
	set_escdelay(50);
	session.has_colour = start_colours();
	run(&session);
	endwin();
	delscreen(screen);
	return 0;
}
