--- Completion of `@file` and `/command`, in the prompt and on the command line.
local daemon = require("agentls.daemon")
local mentions = require("agentls.chat.mentions")
local sessions = require("agentls.sessions")
local task = require("agentls.task")
local text = require("agentls.text")

local api = vim.api
local M = {}

local MAX_FILES = 50000
local MAX_MATCHES = 40
local FRESH_MS = 5000
local LISTERS = {
  { "rg", "--files", "--null", "--hidden", "--no-require-git", "--glob", "!.git" },
  { "git", "ls-files", "-z", "--cached", "--others", "--exclude-standard" },
}

local files, commands, loaded = {}, {}, {}

local function list_files(workspace)
  for _, lister in ipairs(LISTERS) do
    if vim.fn.executable(lister[1]) == 1 and vim.fn.isdirectory(workspace) == 1 then
      local result = task.await(function(done)
        vim.system(lister, { cwd = workspace, timeout = 5000 }, vim.schedule_wrap(done))
      end)
      if result.stdout ~= "" then
        return vim.iter(result.stdout:gmatch("[^%z]+")):take(MAX_FILES):totable()
      end
    end
  end
  local function is_worth_a_look(folder)
    return not vim.fs.basename(folder):find("^%.") and vim.fs.basename(folder) ~= "node_modules"
  end
  local walk = vim.iter(vim.fs.dir(workspace, { depth = 6, skip = is_worth_a_look })):take(5000)
  return walk
    :map(function(name, kind)
      return kind == "file" and name or nil
    end)
    :totable()
end

--- Loads the candidates, unless that was done a moment ago.
function M.refresh()
  local workspace = sessions.workspace()
  if loaded.workspace ~= workspace or vim.uv.now() - loaded.at > FRESH_MS then
    loaded = { workspace = workspace, at = vim.uv.now() }
    files = list_files(workspace)
    commands = (task.try(daemon.call, "command.list", { workspace = workspace }) or { items = {} }).items
  end
end

local function file_items(typed)
  local names, seen = {}, {}
  local buffers = vim.fn.getbufinfo({ buflisted = 1 })
  table.sort(buffers, function(a, b)
    return a.lastused > b.lastused
  end)
  for _, info in ipairs(buffers) do -- first, and they may not be on disk yet
    if info.name ~= "" and vim.bo[info.bufnr].buftype == "" then
      table.insert(names, text.relative(vim.fn.resolve(info.name), sessions.workspace()))
    end
  end
  vim.list_extend(names, files, 1, typed == "" and MAX_MATCHES or #files)
  local items = {}
  for _, name in ipairs(typed == "" and names or vim.fn.matchfuzzy(names, typed)) do
    if not seen[name] and #items < MAX_MATCHES then
      seen[name] = true
      table.insert(items, { word = mentions.format(name), abbr = name, equal = 1 })
    end
  end
  return items
end

local function command_items(typed)
  return vim.tbl_map(function(command)
    return { word = "/" .. command.name, menu = text.brief(command.description, 50), equal = 1 }
  end, typed == "" and commands or vim.fn.matchfuzzy(commands, typed, { key = "name" }))
end

--- The word being completed at the end of `before`, which is all of the prompt up to the cursor, and its candidates.
---@return string? word, table[]? items
function M.candidates(before)
  local word = before:match("^/%S*$") or (" " .. before:sub(-300)):match("[%s(](@%S*)$")
  return word, word and (word:sub(1, 1) == "/" and command_items or file_items)(word:sub(2))
end

local function at_cursor()
  local row, column = unpack(api.nvim_win_get_cursor(0))
  return M.candidates((row > 1 and "\n" or "") .. api.nvim_get_current_line():sub(1, column))
end

--- The prompt's 'omnifunc', through which completion plugins can reach it too.
function M.omnifunc(find_start, base)
  if find_start == 1 then
    local word = at_cursor()
    return word and vim.fn.col(".") - 1 - #word or -3
  end
  return select(2, M.candidates(base)) or {}
end

--- Opens the menu as the user types.
function M.attach(buffer)
  local offered
  local function offer()
    if api.nvim_get_current_buf() ~= buffer or vim.fn.mode() ~= "i" then
      return
    end
    if vim.fn.complete_info({ "selected" }).selected >= 0 then
      offered = nil -- the text changed because the user is going through the menu
      return
    end
    local word, items = at_cursor()
    if word and #items == 1 and items[1].word == word then
      items = {}
    end
    if word and not vim.deep_equal(offered, { word, items }) then
      vim.fn.complete(vim.fn.col(".") - #word, items)
    end
    offered = word and { word, items }
  end
  vim.bo[buffer].omnifunc = "v:lua.require'agentls.chat.complete'.omnifunc"
  vim.bo[buffer].completeopt = "menuone,noselect"
  vim.b[buffer].completion = false -- blink.cmp's switch: two menus would cover each other
  api.nvim_create_autocmd({ "TextChangedI", "TextChangedP" }, { buffer = buffer, callback = offer })
  api.nvim_create_autocmd("InsertEnter", {
    buffer = buffer,
    callback = function()
      task.background(function()
        M.refresh()
        vim.schedule(offer)
      end)
    end,
  })
end

return M
